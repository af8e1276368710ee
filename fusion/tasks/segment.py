"""Semantic segmentation: a class for every pixel of the grid."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fusion.recipe.schema import Spec
from fusion.tasks.decisions import most_likely
from fusion.tasks.scores import SegmentScores, mean_iou, segment_scores
from registry import UNLABELLED, FusionError
from registry.catalogue import LOSSES


class SummedLoss(nn.ModuleList):
    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(logits.device.type, enabled=False):
            logits = logits.float().contiguous()
            return torch.stack([loss(logits, labels) for loss in self]).sum()


class Segment:
    headline = "miou"
    """The score that picks checkpoints and ranks variants."""
    headline_name = "mIoU"

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = tuple(classes)

    def output_layer(self, channels: int) -> nn.Module:
        return nn.Conv2d(channels, len(self.classes), 1)

    def loss(self, specs: Sequence[Spec], counts: Sequence[int]) -> nn.Module:
        return SummedLoss(LOSSES[spec.name].build(counts, spec.options) for spec in specs)

    def decide(self, logits: np.ndarray, valid: np.ndarray) -> np.ndarray:
        return most_likely(logits, valid)

    def compare(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """One board's confusion matrix."""
        from torchmetrics.functional.classification import multiclass_confusion_matrix

        counted = (truth != UNLABELLED) & (predicted != UNLABELLED)
        pair = [torch.from_numpy(labels[counted]) for labels in (predicted, truth)]
        if not counted.any():
            return np.zeros((len(self.classes),) * 2, np.int64)
        return multiclass_confusion_matrix(
            pair[0], pair[1], len(self.classes), validate_args=False
        ).numpy()

    def score(self, per_board: Mapping[str, np.ndarray]) -> SegmentScores:
        if not any(matrix.any() for matrix in per_board.values()):
            raise FusionError(f"The boards {', '.join(per_board)} have no labelled pixel to score.")
        return segment_scores(per_board, self.classes)

    def pooled(self, parts: Sequence[SegmentScores]) -> SegmentScores:
        """One score from those of separate boards, as of several folds."""
        return self.score({b: np.array(m) for part in parts for b, m in part.per_board.items()})

    def resampled(
        self, scores: SegmentScores, boards: Sequence[str], counts: np.ndarray
    ) -> np.ndarray:
        """The headline score for each row of `counts`, which says how often each board counts."""
        matrices = np.array([scores.per_board[board] for board in boards], float)
        with warnings.catch_warnings(action="ignore"):  # A resample without labels is NaN.
            return mean_iou(np.tensordot(counts, matrices, 1))

    def figures(self, scores: SegmentScores) -> dict[str, float | None]:
        """The overall scores, the headline first."""
        return {key: getattr(scores, key) for key in ("miou", "macro_f1", "accuracy", "kappa")}

    def class_figures(self, scores: SegmentScores) -> dict[str, dict[str, float | None]]:
        """By metric and class, the most telling metric first."""
        return {
            metric: {name: getattr(own, metric) for name, own in scores.per_class.items()}
            for metric in ("iou", "precision", "recall", "f1")
        }

    def confusion(self, scores: SegmentScores) -> np.ndarray | None:
        """Counts by true and predicted class, for a task that has them."""
        return np.array(scores.confusion)


TASKS = {"segment": Segment}
