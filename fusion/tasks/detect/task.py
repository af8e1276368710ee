"""Detection: a box, a class and a score for every object. docs/detection.md has the method."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fusion.data.selection import Selection
from fusion.io.boxes import Boxes
from fusion.recipe.schema import Recipe
from fusion.store.reader import Store
from fusion.tasks.detect.box_coder import (
    BOX_CHANNELS,
    SCALES,
    BoxCoder,
    fitted_anchors,
    sides_found,
)
from fusion.tasks.detect.postprocessing import Candidates, as_boxes, find_candidates, merged
from fusion.tasks.detect.result import Detection
from fusion.tasks.detect.scores import DetectScores
from fusion.tasks.drawing import BoxDrawing
from fusion.tasks.outputs import Strip
from fusion.tasks.result import Request
from fusion.tasks.task import Task
from registry import FusionError

if TYPE_CHECKING:
    from torch import nn
    from torchmetrics import Metric

    from fusion.data.crops import Crops
    from registry import Geometric

STEPS_AT_A_THOUSAND_BOXES = 2000
UNVALIDATED_THRESHOLD = 0.3
FIRST_LOGIT = -4.6
"""An objectness of 0.01, so that the empty cells do not swamp the first steps."""


class Detect(Task):
    """A box, a class and a score for every object.

    An answer is `Boxes`.
    """

    scores_type = DetectScores
    result_type = Detection
    keys = ("data.reductions", "model.anchors")
    is_dense = False

    @property
    def threshold(self) -> float:
        return self.chosen.get("threshold", UNVALIDATED_THRESHOLD)

    @property
    def _anchors(self) -> Sequence[Sequence[float]]:
        anchors = self.recipe.model.anchors
        # Until they are fitted only their number is known, which is all that a network needs.
        return [(1, 1)] * anchors if isinstance(anchors, int) else anchors or ()

    @staticmethod
    def classes_in(store: Store, recipe: Recipe) -> tuple[str, ...]:
        return store.box_classes

    def truth(self, selection: Selection, sample: str, drawn_on: str | None = None) -> Boxes:
        return selection.boxes(sample, drawn_on)

    def settings(self, selection: Selection) -> dict[str, Any]:
        reductions, anchors = self.recipe.data.reductions, self.recipe.model.anchors
        if [*reductions] != sorted({1, *reductions}):
            raise FusionError("data.reductions must rise from 1, as in [1, 2, 4].")
        count = len(anchors) if isinstance(anchors, tuple) else anchors
        if count is not None and count not in range(3, 31, 3):
            raise FusionError("model.anchors are shared among three scales: give 3, 6, 9, ... 30.")
        if not isinstance(anchors, int):
            return {}
        sizes = []
        for sample in selection.boards("train"):
            boxes = selection.boxes(sample).labelled()
            for reduction in self.recipe.data.reductions:
                sizes.append(boxes.sizes[self._is_left_to(reduction, boxes.corners)] / reduction)
        if not sum(map(len, sizes)):
            raise FusionError("The training samples have no box to fit anchors to.")
        return {"model.anchors": fitted_anchors(np.concatenate(sizes), anchors)}

    def usual_steps(self, selection: Selection) -> float:
        boxes = sum(len(selection.boxes(sample)) for sample in selection.boards("train"))
        return STEPS_AT_A_THOUSAND_BOXES * (boxes / 1000) ** 0.5

    def output_layer(self, channels: int) -> "nn.Module":
        from torch import nn

        slots, each = len(self._anchors) or 1, len(self.classes) + BOX_CHANNELS
        # The `fpn` and `pan` decoders give a third of their channels to each scale.
        groups = SCALES if self._anchors and channels % SCALES == 0 else 1
        layer = nn.Conv2d(channels, slots * each, 1, groups=groups)
        assert layer.bias is not None
        nn.init.normal_(layer.weight, std=0.01)
        nn.init.zeros_(layer.bias)
        nn.init.constant_(layer.bias[len(self.classes) :: each], FIRST_LOGIT)
        return layer

    def crops(self, selection: Selection, geometry: Sequence["Geometric"], cell: int) -> "Crops":
        from fusion.tasks.detect.crops import BoxCrops

        return BoxCrops(selection, self.recipe, geometry, BoxCoder.of(self._anchors, cell))

    def loss(self, counts: Sequence[int]) -> "nn.Module":
        from fusion.tasks.detect.loss import BoxLoss
        from fusion.tasks.losses import SummedLoss

        return BoxLoss(SummedLoss(self.recipe.train.loss, counts))

    def decide(self, strips: Iterable[Strip]) -> Boxes:
        """Every box that average precision can use, down to scores far below the threshold."""
        found: dict[int, list[Candidates]] = {}
        rows, columns = Counter[int](), 0
        for strip in strips:
            coder, top = BoxCoder.of(self._anchors, strip.cell), rows[strip.reduction] // strip.cell
            found.setdefault(strip.reduction, []).extend(find_candidates(strip, top, coder))
            rows[strip.reduction] += len(strip.valid)
            columns = max(columns, strip.valid.shape[1])

        parts = []
        for reduction, own in found.items():
            candidates = Candidates.joined(own)
            candidates = Candidates(
                candidates.corners * reduction, candidates.objectness, candidates.classes
            )
            parts.append(candidates[self._is_left_to(reduction, candidates.corners, [*found])])
        boxes = as_boxes(merged(Candidates.joined(parts))).clipped((rows[1], columns))
        return boxes[boxes.areas > 0]

    def _is_left_to(
        self, reduction: int, corners: np.ndarray, among: Sequence[int] = ()
    ) -> np.ndarray:
        recipe = self.recipe
        least, most = sides_found(recipe.train.crop, among or recipe.data.reductions, reduction)
        longer = (corners[:, 2:] - corners[:, :2]).max(1) / reduction
        return (longer >= least) & (longer <= most)

    def metrics(self) -> dict[str, "Metric"]:
        from fusion.tasks.detect.metrics import BoxMetric

        return {"scores": BoxMetric(self.classes, self.threshold)}

    def predict(self, request: Request) -> Detection:
        boxes, asked = self.decide(request.strips()), request.options.threshold
        is_sure = np.asarray(boxes.scores) >= (self.threshold if asked is None else asked)
        return Detection(request, boxes[is_sure], self.classes)

    @property
    def drawing(self) -> BoxDrawing:
        return BoxDrawing(self.classes, self.threshold)
