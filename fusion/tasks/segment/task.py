"""Semantic segmentation: a class for every pixel of the grid."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fusion.data.selection import Selection
from fusion.recipe.schema import Recipe
from fusion.recipe.steps import steps_for
from fusion.store.reader import Store
from fusion.tasks.decisions import most_likely
from fusion.tasks.drawing import MaskDrawing
from fusion.tasks.outputs import Examples, Strip
from fusion.tasks.result import Request
from fusion.tasks.segment.pixels import sampled_pixels
from fusion.tasks.segment.result import Segmentation
from fusion.tasks.segment.scores import SegmentScores
from fusion.tasks.task import Task
from registry import UNLABELLED, FusionError

if TYPE_CHECKING:
    from torch import nn
    from torchmetrics import Metric

    from fusion.data.crops import Crops
    from registry import Geometric


class Segment(Task):
    """A class for every pixel.

    An answer is a uint8 map of class numbers.
    """

    scores_type = SegmentScores
    result_type = Segmentation
    keys = (
        "data.resize",
        "data.unlabelled",
        "model.classical",
        "train.pseudo_labels",
        "train.teacher",
    )

    @staticmethod
    def classes_in(store: Store, recipe: Recipe) -> tuple[str, ...]:
        if not store.label_sets:
            raise FusionError(f"{store.path} has no labels. Add them, and prepare it again.")
        return store.classes

    def truth(self, selection: Selection, sample: str, drawn_on: str | None = None) -> np.ndarray:
        return selection.labels(sample, drawn_on)

    def usual_steps(self, selection: Selection) -> float:
        """Eight times the training pixels earn twice the steps."""
        samples = selection.boards("train")
        pixels = sum(int((selection.labels(sample) != UNLABELLED).sum()) for sample in samples)
        return steps_for(pixels)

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

    def metrics(self) -> dict[str, "Metric"]:
        from fusion.tasks.confusion import ConfusionMetric

        return {"scores": ConfusionMetric(self.classes, SegmentScores, "pixels")}

    def predict(self, request: Request) -> Segmentation:
        return Segmentation(request, self.classes, self.recipe.data.grid, self.drawing)

    @property
    def drawing(self) -> MaskDrawing:
        return MaskDrawing(self.classes)
