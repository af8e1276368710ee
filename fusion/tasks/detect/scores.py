"""Scores of boxes by COCO's rules, with no limit on how many a board has.

Each board's matches are kept, so that folds can be pooled and boards resampled without matching
again, which the COCO libraries do not offer. The tests hold the figures to pycocotools'.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from fusion.io.boxes import Boxes
from fusion.tasks.detect.postprocessing import LOWEST_THRESHOLD
from fusion.tasks.task import Scores
from registry import UNLABELLED

IOUS = np.append(np.linspace(0.5, 0.95, 10), 0.33)
"""COCO's ten, then DeepPCB's."""
COCO, AT_50, AT_75, AT_33 = range(10), 0, 5, 10
RECALLS = np.linspace(0, 1, 101)


class Matches(BaseModel):
    """One board's predictions. Bit i of `hits` and of `ignored` stands for `IOUS[i]`."""

    truths: list[int]
    """How many boxes of each class it has."""
    labels: list[int]
    scores: list[float]
    hits: list[int]
    ignored: list[int]
    threshold: float
    """That of the run which predicted it, since folds have one each."""


class ClassBoxScores(BaseModel):
    """All are null for a class that the truth does not hold."""

    ap: float | None = None
    ap50: float | None = None
    ap75: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    boxes: int = 0


class DetectScores(Scores):
    """Precision, recall and F1 are of the boxes that reach `threshold`, at IoU 0.5."""

    map: float
    map50: float
    map75: float
    precision: float
    recall: float
    f1: float
    pooled_ap33: float
    f1_33: float
    threshold: float
    per_class: dict[str, ClassBoxScores]
    undefined_classes: list[str]
    per_board: dict[str, Matches]


def match(found: Boxes, truth: Boxes, classes: int, threshold: float) -> Matches:
    """From the surest down, each box takes the free true box of its class that it overlaps most."""
    assert found.scores is not None
    found = found[np.argsort(-found.scores, kind="stable")]
    hits = np.zeros((len(found), len(IOUS)), bool)
    for label in np.unique(truth.labelled().labels):
        own = np.flatnonzero(found.labels == label)
        ious = found[own].iou(truth[truth.labels == label])
        is_free = np.ones((len(IOUS), ious.shape[1]), bool)
        for row in np.flatnonzero(ious.max(1) >= IOUS.min()):
            offers = ious[row] * is_free
            best = (
                offers.shape[1] - 1 - offers[:, ::-1].argmax(1)
            )  # Of equals, COCO takes the last.
            hits[own[row]] = is_hit = offers.max(1) >= IOUS
            is_free[is_hit, best[is_hit]] = False

    crowded = found.shared_areas(truth[truth.labels == UNLABELLED]).max(1, initial=0) / found.areas
    bits = 1 << np.arange(len(IOUS))
    return Matches(
        truths=truth.counts(classes).tolist(),
        labels=found.labels.tolist(),
        scores=np.asarray(found.scores).tolist(),
        hits=(hits @ bits).tolist(),
        ignored=(((crowded[:, None] >= IOUS) & ~hits) @ bits).tolist(),
        threshold=threshold,
    )


@dataclass(frozen=True, eq=False)
class Ranking:
    """The predictions of several boards, the surest first. `truths` is (boards, classes)."""

    truths: np.ndarray
    boards: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    counted: np.ndarray

    @classmethod
    def of(cls, matches: Sequence[Matches]) -> "Ranking":
        scores, labels, hits, ignored = (
            np.concatenate([getattr(one, key) for one in matches])
            for key in ("scores", "labels", "hits", "ignored")
        )
        order = np.argsort(-scores, kind="stable")
        boards = np.repeat(np.arange(len(matches)), [len(one.scores) for one in matches])
        bits = 1 << np.arange(len(IOUS))[:, None]
        return cls(
            truths=np.array([one.truths for one in matches]),
            boards=boards[order],
            labels=labels[order].astype(int),
            scores=scores[order],
            hits=hits[order].astype(int) & bits > 0,
            counted=ignored[order].astype(int) & bits == 0,
        )

    def average_precision(self, counts: np.ndarray) -> np.ndarray:
        """(rows of `counts`, classes, COCO's IoUs), where each board counts so many times."""
        truths = counts @ self.truths
        found = np.zeros((*truths.shape, len(COCO)))
        for label, level in np.ndindex(found.shape[1:]):
            own = (self.labels == label) & self.counted[level]
            if not len(at := np.flatnonzero(self.hits[level, own])):
                continue
            weights = counts[:, self.boards[own][: at[-1] + 1]]
            hits = weights[:, at].cumsum(1)
            precision = hits / np.maximum(weights.cumsum(1)[:, at], 1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            reached = np.searchsorted(RECALLS, hits / truths[:, label, None].clip(1), side="right")
            found[:, label, level] = (envelope * np.diff(reached, prepend=0)).sum(1) / len(RECALLS)
        return np.where(truths[..., None] > 0, found, np.nan)

    def pooled_average_precision(self, level: int) -> float:
        """DeepPCB's: one ranking for all classes, and no interpolation."""
        hits = self.hits[level, self.counted[level]]
        return float((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].sum() / self.truths.sum())

    def best_threshold(self) -> float:
        """Midway between the last box that the best F1 takes and the next."""
        usable = self.counted[AT_50] & (self.scores > LOWEST_THRESHOLD)
        scores = np.append(self.scores[usable], LOWEST_THRESHOLD)
        if not (hits := self.hits[AT_50, usable]).any():
            return 0.5
        f1 = hits.cumsum() / (np.arange(1, len(hits) + 1) + self.truths.sum())
        last = np.argmax(f1 * (scores[:-1] > scores[1:]))
        return float(scores[last : last + 2].mean())

    def rates(self, is_taken: np.ndarray, level: int, truths: int) -> dict[str, float]:
        hits, taken = self.hits[level, is_taken].sum(), self.counted[level, is_taken].sum()
        precision, f1 = hits / max(taken, 1), 2 * hits / (taken + truths)
        return {"precision": precision, "recall": hits / truths, "f1": f1}


def mean_average_precision(matches: Sequence[Matches], counts: np.ndarray) -> np.ndarray:
    ranking = Ranking.of(matches)
    blocks = np.array_split(counts, 1 + len(counts) * len(ranking.scores) // 4_000_000)
    with warnings.catch_warnings(action="ignore"):  # A resample without boxes is NaN.
        return np.concatenate([np.nanmean(ranking.average_precision(b), (1, 2)) for b in blocks])


def detect_scores(per_board: Mapping[str, Matches], classes: Sequence[str]) -> DetectScores:
    ranking = Ranking.of([*per_board.values()])
    thresholds = np.array([one.threshold for one in per_board.values()])
    is_taken = ranking.scores >= thresholds[ranking.boards]
    truths = ranking.truths.sum(0)
    (precisions,) = ranking.average_precision(np.ones((1, len(per_board)), int))

    per_class = {name: ClassBoxScores() for name in classes}
    for label in np.flatnonzero(truths).tolist():
        per_class[classes[label]] = ClassBoxScores(
            ap=precisions[label].mean(),
            ap50=precisions[label, AT_50],
            ap75=precisions[label, AT_75],
            boxes=truths[label],
            **ranking.rates(is_taken & (ranking.labels == label), AT_50, truths[label]),
        )
    present = precisions[truths > 0]
    return DetectScores(
        map=present.mean(),
        map50=present[:, AT_50].mean(),
        map75=present[:, AT_75].mean(),
        **ranking.rates(is_taken, AT_50, truths.sum()),
        pooled_ap33=ranking.pooled_average_precision(AT_33),
        f1_33=ranking.rates(is_taken, AT_33, truths.sum())["f1"],
        threshold=np.median(thresholds),
        per_class=per_class,
        undefined_classes=[name for name, count in zip(classes, truths, strict=True) if not count],
        per_board=dict(per_board),
    )
