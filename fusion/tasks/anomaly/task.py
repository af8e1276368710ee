"""A heat map of where a sample differs from its template, learned without labels.

Boxes serve only to tell good places from defective ones when thresholds are chosen and scored.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from fusion.data.selection import Selection
from fusion.io.boxes import Boxes
from fusion.recipe.schema import Recipe
from fusion.store.reader import Store
from fusion.tasks.anomaly.heat import CLASSES, Heat, HeatDrawing
from fusion.tasks.anomaly.result import Verdict
from fusion.tasks.anomaly.scores import AnomalyScores
from fusion.tasks.outputs import Strip
from fusion.tasks.result import Request
from fusion.tasks.task import Task

if TYPE_CHECKING:
    from torch import nn
    from torchmetrics import Metric

    from fusion.data.crops import Crops
    from registry import Geometric

SMOOTHING = 8
"""In pixels. A defect fills several cells, and noise does not."""


class Anomaly(Task):
    """A heat map and a verdict, from a picture and its template, learned without labels.

    A prediction is `Heat`, and the truth is `Boxes`.
    """

    scores_type = AnomalyScores
    result_type = Verdict
    is_dense = False

    @staticmethod
    def classes_in(store: Store, recipe: Recipe) -> tuple[str, ...]:
        return CLASSES

    def truth(self, selection: Selection, sample: str, drawn_on: str | None = None) -> Boxes:
        return selection.boxes(sample, drawn_on)

    def settings(self, selection: Selection) -> dict[str, Any]:
        self.truth(selection, selection.boards("val")[0])  # Without it there is no threshold.
        return {}

    def usual_steps(self, selection: Selection) -> float:
        return 0

    def output_layer(self, channels: int) -> "nn.Module":
        """Each level's distance, by its mean and spread over all training crops."""
        from torch import nn

        return nn.BatchNorm2d(channels, eps=1e-12, momentum=None)

    def crops(self, selection: Selection, geometry: Sequence["Geometric"], cell: int) -> "Crops":
        from fusion.tasks.anomaly.training import AnyCrops

        train = self.recipe.train
        return AnyCrops(selection, train.crop, train.batch, 0, geometry, self.recipe.seed)

    def loss(self, counts: Sequence[int]) -> "nn.Module":
        from fusion.tasks.anomaly.training import StandardLoss

        return StandardLoss()

    def decide(self, strips: Iterable[Strip]) -> Heat:
        parts, cell = [], 1
        for strip in strips:
            cell = strip.cell
            parts.append(strip.logits.mean(0) * strip.valid[::cell, ::cell])
        return Heat(cv2.GaussianBlur(np.concatenate(parts), (0, 0), SMOOTHING / cell), cell)

    def metrics(self) -> dict[str, "Metric"]:
        from fusion.tasks.anomaly.metrics import VerdictMetric

        return {"scores": VerdictMetric(self.chosen)}

    def predict(self, request: Request) -> Verdict:
        return Verdict(request.sample, self.decide(request.strips()), self.chosen["threshold"])

    @property
    def drawing(self) -> HeatDrawing:
        return HeatDrawing(self.chosen.get("window_threshold", np.inf))
