"""Any raster as the 8-bit colour picture that a person would expect, from a few of its bands."""

import cv2
import numpy as np

from fusion.io.raster import Raster, strips

_RED_GREEN_BLUE = (630, 545, 475)
_VISIBLE_WITHIN = 35
_FALSE_COLOUR = (0.6, 0.38, 0.2)
_SAMPLED_PIXELS = 40_000


def display(raster: Raster, reduction: int = 1) -> np.ndarray:
    """uint8 RGB on the raster's grid: true colour if its wavelengths allow, else false colour.

    With a `reduction`, each pixel is the mean of a square of that side, and ragged edges are cut.
    """
    pixels = raster.pixels()
    if pixels is not None and pixels.shape[2] in (1, 3):
        pixels = reduced(pixels, reduction)
        return pixels if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)

    groups, is_true_colour = _band_groups(raster, per_channel=4 if reduction == 1 else 2)
    values = _filled(_read(raster, groups, reduction))
    return _toned(values, together=is_true_colour, is_linear=not raster.raw.is_picture)


def reduced(values: np.ndarray, factor: int) -> np.ndarray:
    if factor == 1:
        return values
    rows, columns = values.shape[0] // factor, values.shape[1] // factor
    whole = values[: rows * factor, : columns * factor]
    return np.atleast_3d(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))


def _band_groups(raster: Raster, per_channel: int) -> tuple[list[np.ndarray], bool]:
    """The bands to average for red, green and blue, and whether they are those colours."""
    bands = raster.shape[2]
    if raster.wavelengths:
        gaps = np.abs(np.array(raster.wavelengths) - np.array(_RED_GREEN_BLUE)[:, None])
        if gaps.min(1).max() <= _VISIBLE_WITHIN:
            nearest = np.argsort(gaps, kind="stable")[:, :per_channel]
            pairs = zip(nearest, gaps, strict=True)
            return [near[gap[near] <= _VISIBLE_WITHIN] for near, gap in pairs], True
    if bands <= 4:
        return list(np.minimum([[0], [1], [2]], bands - 1)), bands == 3 and not raster.wavelengths
    count = int(np.clip(bands // 6, 1, per_channel))
    return [int(place * bands) + np.arange(count) for place in _FALSE_COLOUR], False


def _read(raster: Raster, groups: list[np.ndarray], reduction: int) -> np.ndarray:
    bands = np.unique(np.concatenate(groups))
    mixing = np.array([np.isin(bands, group) / len(group) for group in groups], np.float32).T
    rows, columns = raster.shape[0] // reduction, raster.shape[1] // reduction

    values = np.empty((rows, columns, 3), np.float32)
    for strip in strips(rows, reduction * raster.shape[1] * len(bands)):
        read = raster.read(slice(strip.start * reduction, strip.stop * reduction), bands.tolist())
        mixed = read @ mixing
        if np.isnan(mixed).any():
            with np.errstate(invalid="ignore"):
                mixed = np.nan_to_num(read) @ mixing / (np.isfinite(read) @ mixing)
        values[strip] = reduced(mixed, reduction)
    return values


def _filled(values: np.ndarray) -> np.ndarray:
    """Replace NaN by the mean of ever wider surroundings, so that holes make no sharp edges."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    known = np.where(missing, np.float32(0), values)
    if max(values.shape[:2]) == 1:
        return known
    with np.errstate(invalid="ignore"):
        coarse = cv2.pyrDown(known) / cv2.pyrDown((~missing).astype(np.float32))
    return np.where(missing, cv2.resize(_filled(coarse), values.shape[1::-1]), values)


def _toned(values: np.ndarray, together: bool, is_linear: bool) -> np.ndarray:
    step = int(np.sqrt(values[..., 0].size / _SAMPLED_PIXELS)) + 1
    low, high = np.percentile(values[::step, ::step].reshape(-1, 3), [0.5, 99.8], axis=0)
    if together:
        low, high = np.full(3, low.min()), np.full(3, high.max())
    # Reflectance starts at 0. Only raw counts on a pedestal, or negative values, start elsewhere.
    low = np.maximum(np.minimum(low, 0), low - 0.05 * (high - low))
    gain = np.divide(1, high - low, out=np.zeros(3), where=high > low)

    unit = cv2.transform(values, np.column_stack([np.diag(gain), -low * gain])).clip(0, 1)
    return cv2.convertScaleAbs(np.sqrt(unit) if is_linear else unit, alpha=255)
