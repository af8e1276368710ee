"""Look over a raster's values, mostly from a few of its lines. `prepare` and `predict` both do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from fusion.io.markers import Bulk
from fusion.io.raster import Raster, strips
from fusion.store.brightness import REFLECTANCE, Brightness
from registry import FusionError

SAMPLE_VALUES = 100_000
SMALL_SAMPLE_VALUES = 10_000
PICTURE_PIXELS = 2_000
"""Of an 8-bit picture, whose values can be wrong only all together."""
SMALL_VALUES = 1 << 22
"""A raster up to this size is checked whole at once. A larger one is checked as it is read."""

_PROFILE_BANDS = 6
_LEAST_PIXELS = 16
"""Fewer can be of one colour by chance."""


@dataclass(frozen=True)
class Examined:
    """What `examine` found.

    Args:
        raster: The raster, which now refuses an undeclared no-data value wherever it is read.
        pixels: A sample of its unclipped real values, as (pixels, bands).
        brightness: How each of its stacked files looks.
    """

    raster: Raster
    pixels: np.ndarray
    brightness: tuple[Brightness, ...]

    @property
    def is_whole(self) -> bool:
        """Whether every value has been checked already."""
        return _is_small(self.raster)


def examine(raster: Raster, parts: Sequence[int] = (), checks: bool = True) -> Examined:
    """Sample a raster's values, and refuse an undeclared no-data value among them.

    Args:
        raster: An open raster.
        parts: How many of its bands each stacked file gave.
        checks: False lets every value pass.
    """
    whole = raster.pixels()
    if whole is not None:
        step = max(1, int(np.sqrt(whole[..., 0].size / PICTURE_PIXELS))) | 1
        pixels = whole[::step, ::step].reshape(-1, whole.shape[2]) / np.float32(255)
    else:
        pixels = sample_pixels(raster)
        raster = _guarded(raster, pixels) if checks and raster.raw.values.itemsize > 1 else raster

    parts = parts if sum(parts) == raster.shape[2] else raster.shape[2:]
    spans = [range(*ends) for ends in pairwise([0, *accumulate(parts)])]
    return Examined(raster, pixels, tuple(_brightness(raster, pixels, span) for span in spans))


def sample_pixels(raster: Raster) -> np.ndarray:
    """Unclipped (pixels, bands) from lines spread over the `raster`, each with some valid value."""
    lines, samples, bands = raster.shape
    unclipped = raster.changed(clip=None)
    if _is_small(raster):
        # A grid of pixels, in one read. If it meets too few valid ones, the lines below do better.
        step = int(np.sqrt(lines * samples / max(200, SMALL_SAMPLE_VALUES // bands))) | 1
        grid = slice(None, None, step)
        pixels = _valid(unclipped.read(grid, columns=grid))
        if len(pixels) >= 100 or (len(pixels) and step == 1):
            return pixels

    wanted = max(6, min(24, SAMPLE_VALUES // (samples * bands)))
    found = []
    # Multiples of the golden ratio spread evenly, however many of them are taken.
    for line in np.argsort((np.arange(lines) * 0.6180339887 + 0.5) % 1).tolist():
        pixels = _valid(unclipped.read(slice(line, line + 1)))
        if len(pixels):
            found.append(pixels[:: 1 + pixels.size * wanted // SAMPLE_VALUES])
        if len(found) == wanted:
            break
    if not found:
        raise FusionError(
            f"{raster.name} holds no valid value: all are NaN, ignored or transparent."
        )
    return np.concatenate(found)


def _valid(values: np.ndarray) -> np.ndarray:
    pixels = values.reshape(-1, values.shape[2])
    missing = np.isnan(pixels)
    return pixels[~missing.all(axis=1)] if missing.any() else pixels


def suits_float16(pixels: np.ndarray) -> bool:
    """Whether the `pixels` are reflectance-like, and rounding stays far below their variation."""
    values = pixels[np.isfinite(pixels)]
    sizes = np.abs(values[values != 0])
    if sizes.size and (np.mean(sizes > REFLECTANCE[1]) > 0.05 or sizes.max() > 1000):
        return False
    error = np.sqrt(np.mean((values - values.astype(np.float16)) ** 2))
    return bool(error <= 0.005 * values.std() or values.min() == values.max())


def _is_small(raster: Raster) -> bool:
    return math.prod(raster.shape) <= SMALL_VALUES


def _guarded(raster: Raster, pixels: np.ndarray) -> Raster:
    raw = raster.raw
    if raster.references or raw.gain or raw.offset:
        bare = replace(raw, gain=None, offset=None)
        stored = sample_pixels(raster.changed(raw=bare, references=None, divisor=1))
    else:
        with np.errstate(over="ignore"):
            stored = pixels * np.float32(raster.divisor)
    is_float = raw.values.dtype.kind == "f"
    stored = stored if is_float else stored.round()
    bulk = Bulk.of(raster.name, stored, is_float, is_clipped=raster.clip is not None)
    if references := raster.references:  # Whatever is as bright as white is a measurement.
        white = float(np.nanmax(references.dark + references.span))
        bulk = replace(bulk, high=max(bulk.high, white))
    elif raw.is_picture and raw.values.shape[2] >= 3:
        bulk = replace(bulk, high=max(bulk.high, raw.divisor))

    guarded = raster.changed(bulk=bulk)
    lines, samples, bands = raster.shape
    is_small = _is_small(raster)
    for rows in strips(lines, samples * bands) if is_small else ():
        guarded.read(rows)
    if not is_small:
        sample = stored[None]
        bulk.check(sample, np.nanmin(sample), np.nanmax(sample))
    return guarded


def _brightness(raster: Raster, pixels: np.ndarray, bands: range) -> Brightness:
    own = pixels[:, bands.start : bands.stop]
    sizes = np.abs(own)
    ordered = np.sort(sizes, axis=None)
    ordered = ordered[np.searchsorted(ordered, 0, "right") : np.searchsorted(ordered, np.inf)]
    whole = raster.pixels()
    peak = float(ordered[-1]) if ordered.size else 0.0
    if whole is not None and peak < 0.5:  # A sample misses the few lamps of a night scene.
        peak = int(whole[..., bands.start : bands.stop].max()) / 255
    if not ordered.size:
        is_blank = _is_blank(raster, own, bands)
        return Brightness(level=0, peak=peak, is_blank=is_blank, profile=())

    low, middle, level = (float(ordered[int(share * ordered.size)]) for share in (0.05, 0.5, 0.95))
    sizes = np.minimum(sizes, 2 * level)
    sizes[np.isnan(sizes)] = middle
    means = np.ones(len(sizes), np.float32) @ sizes / len(sizes)
    spectrum = means.repeat(_PROFILE_BANDS).reshape(_PROFILE_BANDS, -1).mean(axis=1)
    profile = [round(value / level, 4) for value in (*spectrum.tolist(), low, middle)]
    is_blank = _is_blank(raster, own, bands)
    return Brightness(level=level, peak=peak, is_blank=is_blank, profile=tuple(profile))


def _is_blank(raster: Raster, sample: np.ndarray, bands: range) -> bool:
    """One colour throughout a picture, or one value throughout a cube."""
    first = sample[0] if raster.raw.is_picture else np.fmax.reduce(sample, axis=None)
    if (np.abs(sample - first) > 0).any():
        return False
    lines, samples, _ = raster.shape
    if lines * samples < _LEAST_PIXELS and np.any(first):
        return False
    unclipped = raster.changed(clip=None)
    everywhere = (unclipped.read(rows, bands) for rows in strips(lines, samples * len(bands)))
    return not any((np.abs(values - first) > 0).any() for values in everywhere)
