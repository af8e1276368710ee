"""Operations on a whole stack of windows at once, each window still on its own."""

from collections.abc import Iterable
from itertools import product

import numpy as np
from scipy import ndimage

STATISTICS = ("mean", "med", "std", "range")
DIRECTIONS = {0: (0, 1), 45: (1, 1), 90: (1, 0), 135: (1, -1)}
"""By angle, the rows and columns to a pixel's neighbour. Angles turn clockwise on the screen."""


def crossed(*parts: Iterable[object]) -> list[str]:
    """Column names for every combination, the last part changing fastest."""
    return ["_".join(map(str, combination)) for combination in product(*parts)]


def statistics(maps: np.ndarray) -> np.ndarray:
    """`STATISTICS` of each of (n, ...) maps, as (n, 4)."""
    # With vector instructions a full sort is several times quicker than numpy's median.
    ordered = np.sort(maps.reshape(len(maps), -1))
    count = ordered.shape[1]
    median = (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2
    extent = ordered[:, -1] - ordered[:, 0]
    ordered -= median[:, None]
    offset = ordered @ np.full(count, 1 / count, ordered.dtype)
    variance = np.maximum(np.vecdot(ordered, ordered) / count - offset**2, 0)
    return np.stack([median + offset, median, np.sqrt(variance), extent], 1)


def operator(kernel: np.ndarray, side: int) -> np.ndarray:
    """The matrix that correlates a line with `kernel`, mirroring it at its ends as OpenCV does."""
    return ndimage.correlate1d(np.eye(side), kernel, 0, np.float32, "mirror")


def across(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply an `operator` along the rows. `matrix @ stack` applies it down the columns."""
    return (stack.reshape(-1, stack.shape[2]) @ matrix.T).reshape(*stack.shape[:2], -1)


def pairs(stack: np.ndarray, down: int, right: int) -> tuple[np.ndarray, np.ndarray]:
    """Every pixel that has a neighbour at this offset, and those neighbours."""
    side = stack.shape[1]
    first = stack[:, : side - down, max(-right, 0) : side - max(right, 0)]
    return first, stack[:, down:, max(right, 0) : side - max(-right, 0)]


def histograms(codes: np.ndarray, bins: int, weights: np.ndarray | None = None) -> np.ndarray:
    """(n, bins) counts of each window's integer codes."""
    count = len(codes)
    slots = codes.reshape(count, -1) + np.arange(0, count * bins, bins)[:, None]
    flat = None if weights is None else weights.ravel()
    return np.bincount(slots.ravel(), flat, count * bins).reshape(count, bins)


def ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = 0) -> np.ndarray:
    usable = bottom > 1e-12
    return np.where(usable, top / np.where(usable, bottom, 1), otherwise)
