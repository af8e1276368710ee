"""A heat map of where a board differs from its template, learned without labels.

Boxes serve only to tell good places from defective ones when thresholds are chosen and scored.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from fusion.data.selection import Selection
from fusion.io.boxes import Boxes
from fusion.recipe.schema import Recipe
from fusion.store.reader import Store
from fusion.tasks.anomaly.heat import CLASSES, Heat, HeatDrawing
from fusion.tasks.anomaly.result import Verdict
from fusion.tasks.anomaly.scores import (
    AnomalyScores,
    Verdicts,
    anomaly_scores,
    f1_of,
    thresholds,
    windows,
)
from fusion.tasks.outputs import Strip
from fusion.tasks.result import Request
from fusion.tasks.task import Task
from registry import FusionError

if TYPE_CHECKING:
    from torch import nn

    from fusion.data.crops import Crops
    from registry import Geometric

SMOOTHING = 8
"""In pixels. A defect fills several cells, and noise does not."""


class Anomaly(Task[Any, AnomalyScores]):
    """A prediction is `Heat`, and the truth is `Boxes`."""

    headline = "f1"
    headline_name = "window F1"
    scores_type = AnomalyScores
    result_type = Verdict

    @staticmethod
    def classes_in(store: Store, recipe: Recipe) -> tuple[str, ...]:
        return CLASSES

    def truth(self, selection: Selection, board: str, drawn_on: str | None = None) -> Boxes:
        return selection.boxes(board, drawn_on)

    def settings(self, selection: Selection) -> dict[str, Any]:
        selection.boards("val")  # Without it there is no threshold.
        return {}

    def usual_steps(self, selection: Selection) -> float:
        return 0

    def output_layer(self, channels: int) -> "nn.Module":
        """Each level's distance, by its mean and spread over all training crops."""
        from torch import nn

        return nn.BatchNorm2d(channels, eps=1e-12, momentum=None)

    def crops(self, selection: Selection, geometry: Sequence["Geometric"], cell: int) -> "Crops":
        from fusion.tasks.detect.crops import AnyCrops

        train = self.recipe.train
        return AnyCrops(selection, train.crop, train.batch, 0, geometry, self.recipe.seed)

    def loss(self, counts: Sequence[int]) -> "nn.Module":
        from fusion.tasks.losses import StandardLoss

        return StandardLoss()

    def decide(self, strips: Iterable[Strip]) -> Heat:
        parts, cell = [], 1
        for strip in strips:
            cell = strip.cell
            parts.append(strip.logits.mean(0) * strip.valid[::cell, ::cell])
        return Heat(cv2.GaussianBlur(np.concatenate(parts), (0, 0), SMOOTHING / cell), cell)

    def compare(self, predicted: Heat, truth: Boxes) -> Verdicts:
        return windows(predicted.values, predicted.cell, truth, self.chosen)

    def score(self, per_board: Mapping[str, Verdicts]) -> AnomalyScores:
        if not any(own.good for own in per_board.values()):
            raise FusionError(f"The boards {', '.join(per_board)} have no window without a defect.")
        return anomaly_scores(per_board)

    def choices(self, scores: AnomalyScores) -> dict[str, float]:
        return thresholds([*scores.per_board.values()])

    def pooled(self, parts: Sequence[AnomalyScores]) -> AnomalyScores:
        return self.score({board: own for part in parts for board, own in part.per_board.items()})

    def resampled(
        self, scores: AnomalyScores, boards: Sequence[str], counts: np.ndarray
    ) -> np.ndarray:
        matrices = np.array([scores.per_board[board].confusion() for board in boards], float)
        with warnings.catch_warnings(action="ignore"):  # A resample without defects is NaN.
            return f1_of(np.tensordot(counts, matrices, 1))

    def figures(self, scores: AnomalyScores) -> dict[str, float | None]:
        keys = ("f1", "precision", "recall", "auroc", "boards_caught", "false_alarms")
        return {key: getattr(scores, key) for key in keys}

    def class_figures(self, scores: AnomalyScores) -> dict[str, dict[str, float | None]]:
        rows = enumerate(zip(CLASSES, scores.confusion, strict=True))
        return {
            "recall": {name: row[i] / sum(row) if any(row) else None for i, (name, row) in rows}
        }

    def in_brief(self, scores: AnomalyScores) -> str:
        return f"window F1 {scores.f1:.3f}, false alarms {scores.false_alarms:.1%}"

    def confusion(self, scores: AnomalyScores) -> np.ndarray | None:
        return np.array(scores.confusion)

    def predict(self, request: Request) -> Verdict:
        return Verdict(request.sample, self.decide(request.strips()), self.chosen["threshold"])

    @property
    def drawing(self) -> HeatDrawing:
        return HeatDrawing(self.chosen.get("window_threshold", np.inf))
