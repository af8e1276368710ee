"""Boxes with classes, and their geometry."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from registry import UNLABELLED


@dataclass(frozen=True, eq=False)
class Boxes:
    """`corners` are (n, 4) x1, y1, x2, y2 on pixel edges: the first pixel is 0, 0, 1, 1.

    A box labelled `UNLABELLED` is a region that counts in no loss or score, such as a crowd.
    Only predictions have `scores`.
    """

    corners: np.ndarray
    labels: np.ndarray
    scores: np.ndarray | None = None

    @classmethod
    def from_rows(cls, rows: object) -> "Boxes":
        """From rows of x1, y1, x2, y2, label."""
        table = np.array(rows, float).reshape(-1, 5)
        return cls(table[:, :4], table[:, 4].astype(np.int64))

    def rows(self) -> np.ndarray:
        return np.column_stack([self.corners, self.labels]).astype(np.float32)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Boxes":
        scores = None if self.scores is None else self.scores[chosen]
        return Boxes(self.corners[chosen], self.labels[chosen], scores)

    @property
    def sizes(self) -> np.ndarray:
        """Widths and heights."""
        return self.corners[:, 2:] - self.corners[:, :2]

    @property
    def centres(self) -> np.ndarray:
        return (self.corners[:, 2:] + self.corners[:, :2]) / 2

    @property
    def areas(self) -> np.ndarray:
        return self.sizes.prod(1)

    def labelled(self) -> "Boxes":
        return self[self.labels != UNLABELLED]

    def counts(self, classes: int) -> np.ndarray:
        return np.bincount(self.labelled().labels, minlength=classes)

    def scaled(self, old: tuple[int, int], new: tuple[int, int]) -> "Boxes":
        """From a grid of `old` rows and columns to one of `new`."""
        return replace(self, corners=self.corners * np.tile(np.divide(new, old)[::-1], 2))

    def clipped(self, shape: tuple[int, ...]) -> "Boxes":
        """Cut to a grid of these rows and columns. A box outside it is left with no area."""
        return replace(self, corners=self.corners.clip(0, [shape[1], shape[0]] * 2))

    def moved(self, map_points: Callable[[np.ndarray], np.ndarray]) -> "Boxes":
        """The upright boxes around these, after a map of (n, 2) pixel centres."""
        points = self.corners[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] - 0.5
        points = map_points(points.reshape(-1, 2)).reshape(-1, 4, 2) + 0.5
        return replace(self, corners=np.hstack([points.min(1), points.max(1)]))

    def covered(self, shape: tuple[int, ...]) -> np.ndarray:
        """True at every pixel of a grid that a box touches."""
        mask = np.zeros(shape, bool)
        for left, top, right, bottom in self.clipped(shape).corners:
            mask[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = True
        return mask

    def shared_areas(self, others: "Boxes") -> np.ndarray:
        """(n, m) areas of intersection."""
        return overlap_and_union(self.corners[:, None], others.corners)[0]

    def iou(self, others: "Boxes") -> np.ndarray:
        return box_iou(self.corners[:, None], others.corners)


def overlap_and_union(first: Any, second: Any) -> tuple[Any, Any]:
    """The areas that pairs of (..., 4) corners share and cover, of arrays or of tensors."""
    across, down = (
        first[..., axis + 2].clip(max=second[..., axis + 2])
        - first[..., axis].clip(min=second[..., axis])
        for axis in (0, 1)
    )
    shared = across.clip(min=0) * down.clip(min=0)
    areas = [(own[..., 2:] - own[..., :2]).prod(-1) for own in (first, second)]
    return shared, areas[0] + areas[1] - shared


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of pairs of (..., 4) corners, which are broadcast together."""
    shared, union = overlap_and_union(first, second)
    return shared / np.maximum(union, 1e-12)


def boxes_of_mask(labels: np.ndarray, values: range) -> Boxes:
    """A box around each 8-connected region of each of `values`, labelled by its place in them."""
    rows = []
    for label, value in enumerate(values):
        _, _, stats, _ = cv2.connectedComponentsWithStats((labels == value).view(np.uint8))
        rows += [(x, y, x + width, y + height, label) for x, y, width, height, _ in stats[1:]]
    return Boxes.from_rows(rows)
