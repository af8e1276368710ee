"""Texture as perceived structure: Tamura's measures and fractal analysis."""

import numpy as np

from registry import Feature, Windows, register_feature
from registry.features.stacks import across, crossed, histograms, operator, ratio

ORIENTATIONS = 16
LEAST_GRADIENT = 12
THRESHOLDS = 8


@register_feature("tamura")
class Tamura(Feature):
    """Coarseness, contrast and directionality (Tamura et al., 1978)."""

    kind = "texture"
    names = ("coarseness", "contrast", "directionality")

    def __call__(self, windows: Windows) -> np.ndarray:
        grey = windows.grey8.astype(np.float32)
        return np.stack([_coarseness(grey), _contrast(grey), _directionality(grey)], 1)


def _gradients(grey: np.ndarray, step: np.ndarray, smooth: np.ndarray) -> list[np.ndarray]:
    steps, smooths = operator(step, grey.shape[1]), operator(smooth, grey.shape[1])
    return [smooths @ across(grey, steps), steps @ across(grey, smooths)]


def _coarseness(grey: np.ndarray) -> np.ndarray:
    """The mean size of the two neighbouring blocks that differ most at each pixel."""
    strongest, best = np.zeros_like(grey), np.ones(grey.shape, np.uint8)
    for size in (size for size in (1, 2, 4, 8) if 2 * size <= grey.shape[1]):
        block = np.full(size, 1 / size)
        x, y = _gradients(grey, np.concatenate([-block, block]), block)
        strength = np.maximum(np.abs(x), np.abs(y))
        np.maximum(best, (strength > strongest).view(np.uint8) * np.uint8(size), out=best)
        np.maximum(strongest, strength, out=strongest)
    return best.mean((1, 2))


def _contrast(grey: np.ndarray) -> np.ndarray:
    """The deviation over the fourth root of the kurtosis."""
    flat = grey.reshape(len(grey), -1)
    squares = np.square(flat - flat.mean(1, keepdims=True))
    return ratio(squares.mean(1), (np.vecdot(squares, squares) / flat.shape[1]) ** 0.25)


def _directionality(grey: np.ndarray) -> np.ndarray:
    """1 if all edges run one way, and less as they spread about the commonest way. 0 if none."""
    x, y = _gradients(grey, np.array([-1, 0, 1]), np.ones(3))
    bins = np.rint(np.arctan2(y, x) * np.float32(ORIENTATIONS / np.pi)).astype(np.int8)
    is_weak = np.abs(x) + np.abs(y) < 2 * LEAST_GRADIENT
    codes = bins & ORIENTATIONS - 1 | is_weak.view(np.int8) * np.int8(ORIENTATIONS)
    counts = histograms(codes, 2 * ORIENTATIONS)[:, :ORIENTATIONS]

    half = ORIENTATIONS // 2
    away = (np.arange(ORIENTATIONS) - counts.argmax(1)[:, None] + half) % ORIENTATIONS - half
    return 1 - ratio((counts * (away / half) ** 2).sum(1), counts.sum(1), otherwise=1)


@register_feature("sfta")
class FractalAnalysis(Feature):
    """Fractal dimension, grey and size of the borders of 16 thresholded pictures (Costa, 2012)."""

    kind = "texture"
    names = crossed(("above", "between"), range(1, THRESHOLDS + 1), ("dimension", "grey", "size"))

    def __call__(self, windows: Windows) -> np.ndarray:
        borders = _borders(windows.grey8)
        flat = windows.grey.reshape(len(windows), -1)
        counts = _bit_sums(borders, np.stack([np.ones_like(flat), flat], 1))
        size, grey = counts[:, 0], ratio(counts[:, 1], counts[:, 0])

        boxes = [size]
        while borders.shape[1] > 1:
            odd = borders.shape[1] % 2
            borders = np.pad(borders, ((0, 0), (0, odd), (0, odd)))
            borders = borders[:, ::2] | borders[:, 1::2]
            borders = borders[:, :, ::2] | borders[:, :, 1::2]
            boxes.append(_bit_sums(borders, np.ones((1, borders[0].size), np.float32))[:, 0])
        # The least-squares slope of the log of the count against the log of the box's side.
        sides = np.arange(len(boxes)) - (len(boxes) - 1) / 2
        dimension = -np.tensordot(sides / (sides @ sides), np.log2(np.maximum(boxes, 1)), 1)
        return np.stack([dimension, grey, size / flat.shape[1]], 2).reshape(len(windows), -1)


def _borders(grey: np.ndarray) -> np.ndarray:
    """The 16 binary pictures as the bits of one uint16, reduced to their borders."""
    low, high = grey.min((1, 2), keepdims=True), grey.max((1, 2), keepdims=True)
    level = (
        (grey - low).astype(np.uint16) * (THRESHOLDS + 1) // ((high - low).astype(np.uint16) + 1)
    )
    own = np.uint16(1) << level
    inside = own - 1 | own >> 1 << THRESHOLDS

    core = inside.copy()
    for lines in (core, core.swapaxes(1, 2)):
        both = lines[:, 1:] & lines[:, :-1]
        lines[:, 1:] = both
        lines[:, :-1] &= both
    return inside & ~core


def _bit_sums(pictures: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n, k, 16): for each of (n, k, pixels) weights, its sum over the pixels with each bit set."""
    bits = np.unpackbits(pictures.astype("<u2").reshape(-1).view(np.uint8), bitorder="little")
    return weights @ bits.reshape(len(pictures), -1, 16).astype(np.float32)
