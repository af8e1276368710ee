"""What a real rig adds to a homography: a lens, a belt's uneven speed, and a smooth remainder.

The formulas use only what NumPy and PyTorch share. So the same lines map the points of labels
without importing torch, and carry gradients when the parameters and points are tensors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusion.alignment.geometry import centre, project

Array = Any
"""A NumPy array or a tensor. All that meet in one call must be of one kind."""

LENS_TERMS = 4
_INVERSION_ROUNDS = 12
_FARTHEST = 1.3
"""The squared radius beyond which the lens's polynomial is held, since it would fold far out."""


@dataclass(frozen=True, eq=False)
class Lens:
    """Radial distortion of the moving picture.

    A point u, measured from `centre` in units of `radius`, belongs at
    u (1 + k1 r² + k2 r⁴) + r² (p1, p2), where r = |u|. The last term allows for an axis that misses
    the picture's middle. `coefficients` are k1, k2, p1 and p2.
    """

    centre: Array
    radius: float
    coefficients: Array

    @classmethod
    def of(cls, shape: tuple[int, ...], coefficients: Array = (0.0,) * LENS_TERMS) -> "Lens":
        """The lens of a picture of this shape, whose corners lie at a radius of 1."""
        return cls(
            centre(shape), float(np.hypot(shape[0], shape[1]) / 2), np.array(coefficients, float)
        )

    def fits(self, shape: tuple[int, ...]) -> bool:
        return bool((self.centre == centre(shape)).all())

    def undistort(self, points: Array) -> Array:
        unit = (points - self.centre) / self.radius
        gain, shift = self._terms(unit)
        return (unit * gain + shift) * self.radius + self.centre

    def distort(self, points: Array) -> Array:
        unit = wanted = (points - self.centre) / self.radius
        for _ in range(_INVERSION_ROUNDS):
            gain, shift = self._terms(unit)
            unit = (wanted - shift) / gain
        return unit * self.radius + self.centre

    def _terms(self, unit: Array) -> tuple[Array, Array]:
        squared = (unit[:, :1] ** 2 + unit[:, 1:] ** 2).clip(0, _FARTHEST)
        k1, k2 = self.coefficients[:2]
        return 1 + squared * (k1 + squared * k2), squared * self.coefficients[2:]


@dataclass(frozen=True, eq=False)
class Offsets:
    """A smooth (x, y) shift of the frame's pixels, as a cubic B-spline.

    `values` is (rows, columns, 2), in frame pixels. The spline starts at the point `origin`, has a
    value every `spacing` pixels along x and y, and stays level beyond its ends. With one column,
    each line of the frame shifts as a whole.
    """

    origin: tuple[float, float]
    spacing: tuple[float, float]
    values: Array

    def at(self, points: Array) -> Array:
        flat = self.values.reshape(-1, 2)
        return sum(flat[index] * weight[:, None] for index, weight in self.taps(points))

    def taps(self, points: Array) -> list[tuple[Array, Array]]:
        """For each point, the flat indices of the values that reach it, with their weights."""
        rows, columns = self.values.shape[:2]
        down = _taps((points[:, 1] - self.origin[1]) / self.spacing[1], rows)
        if columns == 1:
            return down
        across = _taps((points[:, 0] - self.origin[0]) / self.spacing[0], columns)
        return [(y * columns + x, a * b) for y, a in down for x, b in across]


@dataclass(frozen=True, eq=False)
class Distortion:
    """The whole model of a pair.

    A point m of the moving picture and a point p of the frame show the same spot when
    `matrix`(`lens`.undistort(m)) = p + `lines`(p) + `field`(p).
    """

    matrix: Array
    lens: Lens | None = None
    lines: Offsets | None = None
    field: Offsets | None = None

    @property
    def terms(self) -> tuple[str, ...]:
        """Which of "lens", "lines" and "field" it has."""
        return tuple(name for name in ("lens", "lines", "field") if getattr(self, name))

    def to_frame(self, points: Array) -> Array:
        points = wanted = self.flattened(points)
        for _ in range(_INVERSION_ROUNDS if self.lines or self.field else 0):
            points = wanted - self.shift(points)
        return points

    def to_moving(self, points: Array) -> Array:
        ideal = project(_inverted(self.matrix), points + self.shift(points))
        return self.lens.distort(ideal) if self.lens else ideal

    def flattened(self, points: Array) -> Array:
        """Where a frame with no offsets would show these points of the moving picture."""
        return project(self.matrix, self.lens.undistort(points) if self.lens else points)

    def shift(self, points: Array) -> Array:
        return sum(offsets.at(points) for offsets in (self.lines, self.field) if offsets)


def _taps(places: Array, count: int) -> list[tuple[Array, Array]]:
    places = places.clip(0, count - 3)
    whole = np.nan_to_num(places).astype(int) if isinstance(places, np.ndarray) else places.long()
    first = whole.clip(0, count - 4)
    t = places - first
    square, cube = t * t, t * t * t
    weights = (
        1 - 3 * t + 3 * square - cube,
        4 - 6 * square + 3 * cube,
        1 + 3 * (t + square - cube),
        cube,
    )
    return [(first + index, weight / 6) for index, weight in enumerate(weights)]


def _inverted(matrix: Array) -> Array:
    return np.linalg.inv(matrix) if isinstance(matrix, np.ndarray) else matrix.inverse()
