"""A map between two pixel grids, which pictures, labels and boxes all follow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from fusion.alignment.distortion import Distortion
from fusion.alignment.geometry import project

Region = tuple[slice, slice]
PointMap = Callable[[np.ndarray], np.ndarray]

LATTICE_STEP = 4
"""Over this many frame pixels, a model bends by well under a twentieth of a pixel."""


@dataclass(frozen=True, eq=False)
class Transform:
    """`forward` takes (n, 2) pixel centres from a source to a target, and `backward` returns them.

    `homography` is the best planar part of `forward`, and all of it if `is_planar`.
    """

    homography: np.ndarray
    forward: PointMap
    backward: PointMap
    is_planar: bool

    @classmethod
    def of(cls, homography: np.ndarray, distortion: Distortion | None = None) -> "Transform":
        if distortion:
            return cls(homography, distortion.to_frame, distortion.to_moving, False)
        back = np.linalg.inv(homography)
        return cls(homography, partial(project, homography), partial(project, back), True)

    @property
    def inverse(self) -> "Transform":
        back = np.linalg.inv(self.homography)
        return Transform(back, self.backward, self.forward, self.is_planar)

    def then(self, other: "Transform") -> "Transform":
        homography = other.homography @ self.homography
        if self.is_planar and other.is_planar:
            return Transform.of(homography)
        return Transform(
            homography,
            lambda points: other.forward(self.forward(points)),
            lambda points: self.backward(other.backward(points)),
            False,
        )


class Lattice:
    """A smooth map of a window's pixels, computed once every `step` pixels and interpolated.

    `points` are the (n, 2) places at which it has to be computed. They reach beyond the window.
    """

    def __init__(self, window: Region, step: int) -> None:
        self._step = step
        self._extent = [span.stop - span.start for span in window]
        y, x = (
            np.arange(span.start - step, span.stop + step, step) + (step - 1) / 2 for span in window
        )
        self.shape = len(y), len(x)
        self.points = np.column_stack([np.tile(x, len(y)), np.repeat(y, len(x))])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """float32 (rows, columns), from one value for each of `points`."""
        step, (rows, columns) = self._step, self._extent
        nodes = values.astype(np.float32).reshape(self.shape)
        dense = cv2.resize(nodes, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
        return dense[step : step + rows, step : step + columns]
