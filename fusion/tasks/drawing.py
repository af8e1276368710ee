"""How a task's answers are shown: in reports, in W&B and as a prediction's overlay."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusion.data.view import nearest
from fusion.io.boxes import Boxes
from fusion.io.labels import background_of
from fusion.tasks.visualisation import colour_of, outlined, painted
from registry import UNLABELLED

Shape = tuple[int, int]


class Drawing(ABC):
    """Shows one kind of answer, be it the truth or a prediction."""

    @abstractmethod
    def legend(self) -> dict[str, str]:
        """The `#rrggbb` of each thing that `painted` marks."""

    @abstractmethod
    def painted(self, picture: np.ndarray, answer: Any, truth: Any, shape: Shape) -> np.ndarray:
        """A copy of a picture with an answer on it.

        Args:
            picture: uint8 RGB of the sample, at any size.
            answer: What to show.
            truth: The sample's truth, which says where an answer counts.
            shape: The rows and columns of the grid that both lie on.
        """

    @abstractmethod
    def wandb_layer(self, answer: Any, shape: Shape, size: Shape) -> tuple[str, dict[str, Any]]:
        """The argument of `wandb.Image` that takes such answers, and this answer for it.

        Args:
            answer: What to show.
            shape: The rows and columns of the grid that it lies on.
            size: The rows and columns of the picture.
        """


@dataclass(frozen=True)
class MaskDrawing(Drawing):
    """Tints and outlines each class of a map of class numbers.

    Args:
        classes: The names of the classes.
    """

    classes: tuple[str, ...]

    def legend(self) -> dict[str, str]:
        shades = zip(self.classes, self._shades(), strict=False)
        return {name: colour_of(shade) for name, shade in shades if shade}

    def painted(self, picture: np.ndarray, answer: Any, truth: Any, shape: Shape) -> np.ndarray:
        return painted(picture, self._shades()[np.where(truth == UNLABELLED, truth, answer)])

    def wandb_layer(self, answer: Any, shape: Shape, size: Shape) -> tuple[str, dict[str, Any]]:
        names = dict(enumerate(self.classes)) | {UNLABELLED: "unlabelled"}
        return "masks", {"mask_data": nearest(answer, size), "class_labels": names}

    def _shades(self) -> np.ndarray:
        """Each label's place in the palette, whose first colour is kept for a background."""
        first = int(background_of(self.classes) is None)
        return np.minimum(np.arange(UNLABELLED + 1) + first, UNLABELLED).astype(np.uint8)


@dataclass(frozen=True)
class BoxDrawing(Drawing):
    """Outlines boxes in the colours of their classes.

    Args:
        classes: The names of the classes.
        threshold: Boxes with a lower score are left out.
    """

    classes: tuple[str, ...]
    threshold: float = 0

    def legend(self) -> dict[str, str]:
        return {name: colour_of(label + 1) for label, name in enumerate(self.classes)}

    def painted(self, picture: np.ndarray, answer: Any, truth: Any, shape: Shape) -> np.ndarray:
        return outlined(picture, self._shown(answer).scaled(shape, picture.shape[:2]))

    def wandb_layer(self, answer: Any, shape: Shape, size: Shape) -> tuple[str, dict[str, Any]]:
        shares, keys = self._shown(answer).scaled(shape, (1, 1)), ("minX", "minY", "maxX", "maxY")
        data = [
            {"position": dict(zip(keys, corners, strict=True)), "class_id": label}
            for corners, label in zip(shares.corners.tolist(), shares.labels.tolist(), strict=True)
        ]
        return "boxes", {"box_data": data, "class_labels": dict(enumerate(self.classes))}

    def _shown(self, boxes: Boxes) -> Boxes:
        return boxes.labelled() if boxes.scores is None else boxes[boxes.scores >= self.threshold]
