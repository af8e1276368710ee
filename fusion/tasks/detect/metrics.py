"""Match predicted boxes to true ones, and score the matches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from fusion.io.boxes import Boxes
from fusion.tasks.detect.scores import (
    AT_33,
    AT_50,
    AT_75,
    COCO,
    IOUS,
    ClassBoxScores,
    DetectScores,
    Matches,
    Ranking,
)
from fusion.tasks.metrics import SampleMetric
from registry import UNLABELLED, FusionError

AVERAGED_LEVELS = {"map": [*COCO], "map50": [AT_50], "map75": [AT_75]}
VALUES_AT_ONCE = 4_000_000


class BoxMetric(SampleMetric):
    """Average precision by COCO's rules, and the rates of the boxes that reach a threshold.

    Args:
        classes: The names of the classes.
        threshold: The score from which a box counts in precision, recall and F1.
    """

    def __init__(self, classes: Sequence[str], threshold: float) -> None:
        super().__init__()
        self.classes, self.threshold = classes, threshold

    def tensors(self, predicted: Boxes, truth: Boxes) -> tuple[Any, Any]:
        """A batch of one picture, in the form of `torchmetrics.detection`."""
        found, wanted = (
            {"boxes": torch.tensor(own.corners).float(), "labels": torch.tensor(own.labels)}
            for own in (predicted, truth.labelled())
        )
        return [found | {"scores": torch.tensor(predicted.scores).float()}], [wanted]

    def summarise(self, predicted: Boxes, truth: Boxes) -> Matches:
        return match(predicted, truth, len(self.classes), self.threshold)

    def score(self, summaries: Mapping[str, Matches]) -> DetectScores:
        if not any(any(matches.truths) for matches in summaries.values()):
            raise FusionError(f"{', '.join(summaries)}: no box to score.")
        ranking = Ranking.of([*summaries.values()])
        thresholds = np.array([one.threshold for one in summaries.values()])
        is_taken = ranking.scores >= thresholds[ranking.samples]
        truths = ranking.truths.sum(0)
        (precisions,) = ranking.average_precision(np.ones((1, len(summaries)), int))

        per_class = {name: ClassBoxScores() for name in self.classes}
        for label in np.flatnonzero(truths).tolist():
            per_class[self.classes[label]] = ClassBoxScores(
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
            undefined_classes=[
                name for name, count in zip(self.classes, truths, strict=True) if not count
            ],
            per_board=dict(summaries),
        )

    def resampled(self, name: str, summaries: Sequence[Matches], counts: np.ndarray) -> np.ndarray:
        if name not in AVERAGED_LEVELS:
            return super().resampled(name, summaries, counts)
        ranking = Ranking.of(summaries)
        blocks = np.array_split(counts, 1 + len(counts) * len(ranking.scores) // VALUES_AT_ONCE)
        precisions = np.concatenate([ranking.average_precision(block) for block in blocks])
        return np.nanmean(precisions[..., AVERAGED_LEVELS[name]], (1, 2))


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
            # Of equals, COCO takes the last.
            best = offers.shape[1] - 1 - offers[:, ::-1].argmax(1)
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
