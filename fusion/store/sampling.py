"""Judge a raster's values from a few of its lines."""

from dataclasses import replace

import numpy as np

from fusion.io.raster import Raster
from registry import FusionError

SAMPLE_VALUES = 100_000
SCALE_APART = 30
"""Boards differ in brightness, but levels this many times apart are on different scales."""
REFLECTANCE = (0.01, 2)
"""The levels of reflectance, from a bare black belt to bright metal."""


def sample_pixels(raster: Raster) -> np.ndarray:
    """Unclipped (pixels, bands) from lines spread over the raster, each with some valid value."""
    lines, samples, bands = raster.shape
    unclipped = replace(raster, clip=None)
    wanted = max(6, min(24, SAMPLE_VALUES // (samples * bands)))
    found = []
    # Multiples of the golden ratio spread evenly, however many of them are taken.
    for line in np.argsort((np.arange(lines) * 0.6180339887 + 0.5) % 1).tolist():
        pixels = unclipped.read(slice(line, line + 1))[0]
        pixels = pixels[~np.isnan(pixels).all(axis=1)] if np.isnan(pixels).any() else pixels
        if len(pixels):
            found.append(pixels[:: 1 + pixels.size * wanted // SAMPLE_VALUES])
        if len(found) == wanted:
            break
    if not found:
        raise FusionError(
            f"{raster.name} holds no valid value: all are NaN, ignored or transparent."
        )
    return np.concatenate(found)


def level_of(pixels: np.ndarray) -> float:
    """A typical bright value, which neither glare nor a black background moves far."""
    sizes = np.sort(np.abs(pixels[np.isfinite(pixels) & (pixels != 0)]))
    return float(sizes[int(0.95 * sizes.size)]) if sizes.size else 0.0


def is_on_scale(level: float, low: float, high: float, above: float = SCALE_APART) -> bool:
    """Whether a level belongs with others that run from `low` to `high`."""
    darkest, brightest = REFLECTANCE
    is_reflectance = all(darkest <= value <= brightest for value in (level, high))
    return is_reflectance or low / SCALE_APART <= level <= high * above


def suits_float16(pixels: np.ndarray) -> bool:
    """Whether the values are reflectance-like, and rounding stays far below their variation."""
    values = pixels[np.isfinite(pixels)]
    if level_of(values) > REFLECTANCE[1] or np.abs(values).max() > 1000:
        return False
    error = np.sqrt(np.mean((values - values.astype(np.float16)) ** 2))
    return bool(error <= 0.005 * values.std() or values.min() == values.max())
