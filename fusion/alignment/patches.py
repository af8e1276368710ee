"""Small patches of the frame, each looked for in the moving picture on its own."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from fusion.alignment.view import View

SIDE = 16
REACH = 6
_WINDOW = SIDE + 2 * REACH
_SHIFTS = np.arange(-REACH, REACH + 1)
_MIN_VARIANCE = 0.04
_MOST_PATCHES = 2000


@dataclass(frozen=True)
class Matches:
    """Where patches were found, in pixels of their grid.

    `certainty` is (n, 2, 2): a patch that holds one straight edge says nothing along that edge.
    """

    centres: np.ndarray
    offsets: np.ndarray
    certainty: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Matches":
        return Matches(self.centres[chosen], self.offsets[chosen], self.certainty[chosen])


@dataclass(frozen=True)
class Surfaces:
    """Each patch's correlation at every shift within reach, (n, shifts, shifts).

    `seen` marks the patches that the moving picture covers, and `usable` those where it has detail.
    `variety` is 0 for a patch whose edges all run one way, which many boards would match, up to 1.
    """

    centres: np.ndarray
    variety: np.ndarray
    values: np.ndarray
    seen: np.ndarray
    usable: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Surfaces":
        return Surfaces(*(values[chosen] for values in vars(self).values()))

    def matches(self, pull: float) -> Matches:
        """The peaks. `pull` is the correlation that a peak forfeits per squared pixel of shift."""
        values = self.values[self.usable]
        penalty = (pull * (_SHIFTS[:, None] ** 2 + _SHIFTS**2)).astype(np.float32)
        best = (
            (values - penalty)[:, 1:-1, 1:-1].reshape(len(values), (2 * REACH - 1) ** 2).argmax(1)
        )
        y, x = np.divmod(best, 2 * REACH - 1)
        around = sliding_window_view(values, (3, 3), axis=(1, 2))[np.arange(len(values)), y, x]
        around = around.astype(float)

        peak = around[:, 1, 1]
        slope = np.column_stack(
            [around[:, 1, 2] - around[:, 1, 0], around[:, 2, 1] - around[:, 0, 1]]
        )
        xx = np.maximum(2 * peak - around[:, 1, 0] - around[:, 1, 2], 0)
        yy = np.maximum(2 * peak - around[:, 0, 1] - around[:, 2, 1], 0)
        xy = (around[:, 0, 2] + around[:, 2, 0] - around[:, 0, 0] - around[:, 2, 2]) / 4
        xy = np.clip(xy, -np.sqrt(xx * yy), np.sqrt(xx * yy))
        curvature = np.stack([xx, xy, xy, yy], axis=1).reshape(-1, 2, 2)

        step = np.linalg.solve(curvature + 0.002 * np.eye(2), slope[..., None] / 2)[..., 0]
        offsets = np.column_stack([x, y]) + 1 - REACH + step.clip(-1, 1)
        trust = np.clip(peak, 0, 0.7) / (1 - np.clip(peak, 0, 0.7)) / (xx + yy + 0.02)
        found = Matches(self.centres[self.usable], offsets, curvature * trust[:, None, None])
        return found[peak > 0.15]


class Patches:
    """The frame's detailed patches on one grid. They overlap unless that makes too many."""

    def __init__(
        self, frame: View, to_grid: np.ndarray, shape: tuple[int, int], blurs: np.ndarray
    ) -> None:
        """`blurs` are for the moving picture and for the frame, in pixels of the grid."""
        self.to_grid = to_grid
        self._shape = shape
        self._moving_blur, frame_blur = blurs
        field, inside = frame.field(to_grid, shape, frame_blur)
        detailed = (_variance(field) > _MIN_VARIANCE) & (_box(inside) > 0.93)

        half = SIDE // 2
        y, x = np.nonzero(detailed[: shape[0] - SIDE + 1 : half, : shape[1] - SIDE + 1 : half])
        apart = (y % 2 == 0) & (x % 2 == 0)
        lattices = np.ones_like(apart), (x + y) % 2 == 0
        chosen = next((kept for kept in lattices if kept.sum() <= _MOST_PATCHES), apart)
        self._y, self._x = y[chosen] * half, x[chosen] * half
        self.centres = np.column_stack([self._x, self._y]) + (SIDE - 1) / 2
        self.overlap = chosen.sum() / max(apart.sum(), 1)

        templates = sliding_window_view(field, (SIDE, SIDE))[self._y, self._x]
        lengths = np.abs(templates)
        one_way = np.abs((templates * lengths).sum((1, 2))) / np.square(lengths).sum((1, 2))
        self._variety = np.clip(2.2 * (0.9 - one_way), 0, 1)
        templates -= templates.mean((1, 2), keepdims=True)
        templates /= SIDE * np.linalg.norm(templates, axis=(1, 2), keepdims=True)
        self._spectra = fft.fft2(templates, (_WINDOW, _WINDOW)).conj()

    def compare(self, moving: View, homography: np.ndarray) -> Surfaces:
        to_padded = self.to_grid @ homography
        to_padded[:2] += REACH * to_padded[2]
        padded = self._shape[0] + 2 * REACH, self._shape[1] + 2 * REACH
        field, inside = moving.field(to_padded, padded, self._moving_blur)
        variance = _variance(field)

        place = self._y + REACH, self._x + REACH
        seen = _box(inside)[place] > 0.93
        usable = seen & (variance[place] > _MIN_VARIANCE / 2)
        y, x, size = self._y[usable], self._x[usable], len(_SHIFTS)

        spectra = fft.fft2(sliding_window_view(field, (_WINDOW, _WINDOW))[y, x], overwrite_x=True)
        spectra *= self._spectra[usable]
        products = fft.ifft(fft.ifft(spectra, axis=1, overwrite_x=True)[:, :size])[..., :size].real
        spread = np.sqrt(sliding_window_view(variance, (size, size))[y, x] + 0.005)

        values = np.zeros((len(usable), size, size), np.float32)
        values[usable] = products / spread
        return Surfaces(self.centres, self._variety, values, seen, usable)


def _box(values: np.ndarray) -> np.ndarray:
    """The mean of the patch whose top left corner is at each pixel."""
    return cv2.boxFilter(values, cv2.CV_32F, (SIDE, SIDE), anchor=(0, 0))


def _variance(field: np.ndarray) -> np.ndarray:
    real, imaginary = np.ascontiguousarray(field.real), np.ascontiguousarray(field.imag)
    return np.maximum(_box(real**2 + imaginary**2) - _box(real) ** 2 - _box(imaginary) ** 2, 0)
