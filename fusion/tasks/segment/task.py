"""Semantic segmentation: a class for every pixel of the grid."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fusion.data.selection import Selection
from fusion.recipe.schema import Recipe
from fusion.store.reader import Store
from fusion.tasks.confusion import (
    SegmentScores,
    confusion_matrix,
    mean_iou,
    resampled,
    segment_scores,
)
from fusion.tasks.decisions import most_likely
from fusion.tasks.drawing import MaskDrawing
from fusion.tasks.outputs import Strip
from fusion.tasks.result import Request
from fusion.tasks.segment.pixels import sampled_pixels
from fusion.tasks.segment.result import Segmentation
from fusion.tasks.task import Examples, Task
from registry import UNLABELLED, FusionError

if TYPE_CHECKING:
    from torch import nn

    from fusion.data.crops import Crops
    from registry import Geometric

STEPS_AT_A_MEGAPIXEL = 1500


class Segment(Task[np.ndarray, SegmentScores]):
    """An answer is a uint8 label for each pixel."""

    headline = "miou"
    headline_name = "mIoU"
    scores_type = SegmentScores
    result_type = Segmentation
    is_dense = True

    @staticmethod
    def classes_in(store: Store, recipe: Recipe) -> tuple[str, ...]:
        return store.classes

    def truth(self, selection: Selection, board: str, drawn_on: str | None = None) -> np.ndarray:
        return selection.labels(board, drawn_on)

    def usual_steps(self, selection: Selection) -> float:
        """Eight times the training pixels earn twice the steps."""
        boards = selection.boards("train")
        pixels = sum(int((selection.labels(board) != UNLABELLED).sum()) for board in boards)
        return STEPS_AT_A_MEGAPIXEL * (pixels / 1e6) ** (1 / 3)

    def output_layer(self, channels: int) -> "nn.Module":
        from torch import nn

        return nn.Conv2d(channels, len(self.classes), 1)

    def crops(self, selection: Selection, geometry: Sequence["Geometric"], cell: int) -> "Crops":
        from fusion.data.crops import Crops

        train = self.recipe.train
        return Crops(selection, train.crop, train.batch, train.focus, geometry, self.recipe.seed)

    def loss(self, counts: Sequence[int]) -> "nn.Module":
        from fusion.tasks.losses import SummedLoss

        return SummedLoss(self.recipe.train.loss, counts)

    def examples(self, selection: Selection) -> Iterator[Examples]:
        return sampled_pixels(selection, self.recipe)

    def decide(self, strips: Iterable[Strip]) -> np.ndarray:
        return np.concatenate([most_likely(strip.logits, strip.valid) for strip in strips])

    def compare(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """One board's confusion matrix."""
        counted = (truth != UNLABELLED) & (predicted != UNLABELLED)
        return confusion_matrix(predicted[counted], truth[counted], len(self.classes))

    def score(self, per_board: Mapping[str, np.ndarray]) -> SegmentScores:
        if not any(matrix.any() for matrix in per_board.values()):
            raise FusionError(f"The boards {', '.join(per_board)} have no labelled pixel to score.")
        return segment_scores(per_board, self.classes)

    def pooled(self, parts: Sequence[SegmentScores]) -> SegmentScores:
        return self.score({b: np.array(m) for part in parts for b, m in part.per_board.items()})

    def resampled(
        self, scores: SegmentScores, boards: Sequence[str], counts: np.ndarray
    ) -> np.ndarray:
        return resampled(mean_iou, [scores.per_board[board] for board in boards], counts)

    def figures(self, scores: SegmentScores) -> dict[str, float | None]:
        return {key: getattr(scores, key) for key in ("miou", "macro_f1", "accuracy", "kappa")}

    def class_figures(self, scores: SegmentScores) -> dict[str, dict[str, float | None]]:
        return {
            metric: {name: getattr(own, metric) for name, own in scores.per_class.items()}
            for metric in ("iou", "precision", "recall", "f1")
        }

    def in_brief(self, scores: SegmentScores) -> str:
        return f"mIoU {scores.miou:.3f}, accuracy {scores.accuracy:.3f}"

    def confusion(self, scores: SegmentScores) -> np.ndarray | None:
        return np.array(scores.confusion)

    def predict(self, request: Request) -> Segmentation:
        return Segmentation(request, self.classes, self.recipe.data.grid, self.drawing)

    @property
    def drawing(self) -> MaskDrawing:
        return MaskDrawing(self.classes)
