"""Scores of boxes by COCO's rules, with no limit on how many a sample has.

Each sample's matches are kept, so that folds can be pooled and samples resampled without matching
again, which the COCO libraries do not offer. The tests hold the figures to pycocotools'.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel

from fusion.tasks.decisions import best_threshold
from fusion.tasks.detect.postprocessing import LOWEST_THRESHOLD
from fusion.tasks.scores import Scores

IOUS = np.append(np.linspace(0.5, 0.95, 10), 0.33)
"""COCO's ten, then DeepPCB's."""
COCO, AT_50, AT_75, AT_33 = range(10), 0, 5, 10
RECALLS = np.linspace(0, 1, 101)


class Matches(BaseModel):
    """One sample's predictions. Bit i of `hits` and of `ignored` stands for `IOUS[i]`."""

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

    overall: ClassVar = {
        "map": "mAP50:95",
        "map50": "mAP50",
        "map75": "mAP75",
        "precision": "precision",
        "recall": "recall",
        "f1": "F1",
        "pooled_ap33": "pooled AP33",
        "f1_33": "F1 at IoU 0.33",
    }
    by_class = ("ap", "ap50", "ap75", "precision", "recall", "f1")
    brief = ("map", "map50", "map75", "f1")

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

    def in_brief(self) -> str:
        return f"{super().in_brief()} at a score of {self.threshold:.2f}"

    def choices(self) -> dict[str, float]:
        return {"threshold": Ranking.of([*self.per_board.values()]).best_threshold()}


@dataclass(frozen=True, eq=False)
class Ranking:
    """The predictions of several samples, the surest first. `truths` is (samples, classes)."""

    truths: np.ndarray
    samples: np.ndarray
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
        samples = np.repeat(np.arange(len(matches)), [len(one.scores) for one in matches])
        bits = 1 << np.arange(len(IOUS))[:, None]
        return cls(
            truths=np.array([one.truths for one in matches]),
            samples=samples[order],
            labels=labels[order].astype(int),
            scores=scores[order],
            hits=hits[order].astype(int) & bits > 0,
            counted=ignored[order].astype(int) & bits == 0,
        )

    def average_precision(self, counts: np.ndarray) -> np.ndarray:
        """(rows of `counts`, classes, COCO's IoUs), where each sample counts so many times."""
        truths = counts @ self.truths
        found = np.zeros((*truths.shape, len(COCO)))
        for label, level in np.ndindex(found.shape[1:]):
            own = (self.labels == label) & self.counted[level]
            if not len(at := np.flatnonzero(self.hits[level, own])):
                continue
            weights = counts[:, self.samples[own][: at[-1] + 1]]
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
        """The score from which boxes give the best F1 at IoU 0.5."""
        usable = self.counted[AT_50] & (self.scores > LOWEST_THRESHOLD)
        hits = self.hits[AT_50, usable]
        if not hits.any():
            return 0.5
        # A false box at the lowest threshold leaves a margin below the faintest true one.
        scores = np.append(self.scores[usable], LOWEST_THRESHOLD)
        return best_threshold(scores, np.append(hits, False), self.truths.sum() - hits.sum())

    def rates(self, is_taken: np.ndarray, level: int, truths: int) -> dict[str, Any]:
        hits, taken = self.hits[level, is_taken].sum(), self.counted[level, is_taken].sum()
        precision, f1 = hits / max(taken, 1), 2 * hits / (taken + truths)
        return {"precision": precision, "recall": hits / truths, "f1": f1}
