"""A heat map, and how it is shown."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from fusion.data.view import nearest
from fusion.io.boxes import Boxes
from fusion.tasks.drawing import Drawing, Shape
from fusion.tasks.visualisation import colour_of, painted

CLASSES = ("good", "defective")


@dataclass(frozen=True, eq=False)
class Heat:
    """Standard deviations above the usual distance, for each square of `cell` pixels."""

    values: np.ndarray
    cell: int

    def on_pixels(self, shape: Shape) -> np.ndarray:
        whole = cv2.resize(self.values, None, fx=self.cell, fy=self.cell)
        return whole[: shape[0], : shape[1]]


@dataclass(frozen=True)
class HeatDrawing(Drawing):
    """Marks the boxes of true defects, or where the heat is above `threshold`."""

    threshold: float

    def legend(self) -> dict[str, str]:
        return {CLASSES[1]: colour_of(1)}

    def painted(self, picture: np.ndarray, answer: Any, truth: Any, shape: Shape) -> np.ndarray:
        return painted(picture, self._mask(answer, shape))

    def wandb_layer(self, answer: Any, shape: Shape, size: Shape) -> tuple[str, dict[str, Any]]:
        mask = nearest(self._mask(answer, shape), size)
        return "masks", {"mask_data": mask, "class_labels": dict(enumerate(CLASSES))}

    def _mask(self, answer: Heat | Boxes, shape: Shape) -> np.ndarray:
        if isinstance(answer, Heat):
            return (answer.on_pixels(shape) > self.threshold).view(np.uint8)
        return answer.labelled().covered(shape).view(np.uint8)
