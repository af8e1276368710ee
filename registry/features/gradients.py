"""Shape from gradients, frequencies and local maxima, for a whole stack at once."""

import cv2
import numpy as np
from scipy import ndimage

from registry import Feature, Windows, register_feature
from registry.features.stacks import across, crossed, histograms, ratio

ORIENTATIONS = 9
FREQUENCIES = 6
SIGMAS = (1, 2, 4)
LEAST_BLOB = 1e-3


@register_feature("hog")
class OrientedGradients(Feature):
    """A histogram of nine gradient directions in each quarter of the window (Dalal and Triggs)."""

    kind = "shape"
    names = crossed(("nw", "ne", "sw", "se"), range(0, 180, 180 // ORIENTATIONS))

    def __call__(self, windows: Windows) -> np.ndarray:
        grey = windows.grey8.astype(np.float32)
        down, right = np.zeros_like(grey), np.zeros_like(grey)
        down[:, 1:-1], right[..., 1:-1] = grey[:, 2:] - grey[:, :-2], grey[..., 2:] - grey[..., :-2]
        cell = grey.shape[1] // 2
        down, right = down[:, : 2 * cell, : 2 * cell], right[:, : 2 * cell, : 2 * cell]

        turns = np.arctan2(down, right) * np.float32(ORIENTATIONS / np.pi) + np.float32(1e-5)
        bins = np.floor(turns).astype(np.int8) % ORIENTATIONS
        half = np.arange(2 * cell) // cell
        codes = bins + (2 * half[:, None] + half) * ORIENTATIONS
        sums = histograms(codes, 4 * ORIENTATIONS, np.sqrt(down**2 + right**2)) / cell**2
        return _unit(np.minimum(_unit(sums), 0.2))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.vecdot(rows, rows) + 1e-10)[:, None]


@register_feature("fourier")
class Fourier(Feature):
    """The amplitudes of 0 to 5 cycles a window, down and across."""

    kind = "shape"
    names = crossed(range(FREQUENCIES), range(FREQUENCIES))

    def __call__(self, windows: Windows) -> np.ndarray:
        side = windows.grey.shape[1]
        phases = np.outer(np.arange(FREQUENCIES), np.arange(side)) / side
        waves = (np.exp(-2j * np.pi * phases) / side).astype(np.complex64)
        return np.abs(waves @ across(windows.grey, waves)).reshape(len(windows), -1)


@register_feature("doh")
class Blobs(Feature):
    """The number and top strength of blobs at three scales, by the determinant of the Hessian."""

    kind = "shape"
    names = crossed(SIGMAS, ("count", "strength"))

    def __call__(self, windows: Windows) -> np.ndarray:
        grey = windows.grey - windows.grey.mean((1, 2), keepdims=True)
        identity, columns = np.eye(grey.shape[1], dtype=np.float32), []
        for sigma in SIGMAS:
            orders = [ndimage.gaussian_filter1d(identity, sigma, 0, order) for order in range(3)]
            yy, xy, xx = (orders[2 - order] @ across(grey, orders[order]) for order in range(3))
            response = (xx * yy - xy**2) * sigma**4
            is_blob = _is_peak(response) & (response[:, 1:-1, 1:-1] > LEAST_BLOB)
            columns += [is_blob.sum((1, 2)), response.max((1, 2))]
        return np.stack(columns, 1)


@register_feature("peaks")
class Peaks(Feature):
    """The number and mean grey of the local maxima."""

    kind = "shape"
    names = ("count", "grey")

    def __call__(self, windows: Windows) -> np.ndarray:
        grey, inner = windows.grey8, windows.grey8[:, 1:-1, 1:-1]
        is_peak = _is_peak(grey) & (inner > grey.min((1, 2), keepdims=True))
        count = is_peak.sum((1, 2))
        return np.stack([count, ratio((inner * is_peak).sum((1, 2)), count) / 255], 1)


def _is_peak(stack: np.ndarray) -> np.ndarray:
    """For the pixels inside each window's rim, whether no neighbour is higher."""
    highest = cv2.dilate(stack.reshape(-1, stack.shape[2]), np.ones((3, 3), np.uint8))
    return (stack == highest.reshape(stack.shape))[:, 1:-1, 1:-1]
