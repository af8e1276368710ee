"""Give a file the bands that a store or a model has."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fusion.io.raster import ALL, Raster, strips
from fusion.store.preparation import Bands
from registry import FusionError

SAME_NM = 0.02
WIDEST_GAP = 5
"""A band is interpolated only between neighbours at most this many wanted bands apart."""


@dataclass(frozen=True, eq=False)
class Blend:
    """Each wanted band is (1 − weight) × the lower band + weight × the upper band."""

    lower: np.ndarray
    upper: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True, eq=False)
class _Resampled(Raster):
    source: Raster
    blend: Blend

    def read(
        self, rows: slice = ALL, bands: Sequence[int] | None = None, columns: slice = ALL
    ) -> np.ndarray:
        chosen = ALL if bands is None else list(bands)
        needed, where = np.unique(
            [self.blend.lower[chosen], self.blend.upper[chosen]], return_inverse=True
        )
        lower, upper = where.reshape(2, -1)
        found = self.source.read(rows, needed.tolist(), columns)
        values = found.take(lower, axis=2)
        for strip in strips(len(values), values[:1].size):
            values[strip] += self.blend.weight[chosen] * (
                found[strip].take(upper, 2) - values[strip]
            )
        return values

    def changed(self, **fields: Any) -> Raster:
        return replace(self, source=self.source.changed(**fields), **fields)

    def pixels(self) -> None:
        return None


def with_bands(raster: Raster, wanted: Bands) -> Raster:
    """The `raster` with the `wanted` bands, chosen from its own or interpolated."""
    blend = match_bands(Bands.of(raster), wanted, raster.name, raster.raw.is_picture)
    kept = tuple(raster.kept[index] for index in blend.lower)
    if kept == raster.kept and raster.wavelengths == wanted.wavelengths and not blend.weight.any():
        return raster
    chosen = replace(raster, kept=kept, wavelengths=wanted.wavelengths)
    if not blend.weight.any():
        return chosen
    own = {field.name: getattr(chosen, field.name) for field in fields(Raster)}
    return _Resampled(**own, source=raster, blend=blend)


def match_bands(found: Bands, wanted: Bands, name: str, is_picture: bool) -> Blend:
    """How to make the `wanted` bands from those `found`, or an error that says why not."""
    channels = len(wanted.kept)
    if found == wanted:
        return _selection(np.arange(channels))
    if found.wavelengths and wanted.wavelengths:
        have, want = np.array(found.wavelengths), np.array(wanted.wavelengths)
        by_band = dict(zip(found.kept, found.wavelengths, strict=True))
        same = np.array([by_band.get(band, np.inf) for band in wanted.kept])
        if np.abs(same - want).max() > SAME_NM:
            if 2 * len(set(want)) <= len(want):  # As in pictures of two dates.
                raise FusionError(
                    f"{name} has other wavelengths than expected. Each of those occurs several "
                    "times, so they cannot be interpolated. Give files from the same camera."
                )
            return _interpolation(have, want, name, "nm")
    elif is_picture and found.count == 1 and wanted.count == 3:
        return _selection(np.zeros(channels, int))
    elif wanted.count != found.count == len(found.kept) == channels:
        return _selection(np.arange(channels))
    elif found.count != wanted.count:
        lacking = "this file has" if wanted.wavelengths else "the other samples have"
        raise FusionError(
            f"{name} has {found.count} bands where {wanted.count} are expected, and {lacking} no "
            "wavelengths to resample by. Give a file from the same camera, in the same mode."
        )
    return _interpolation(np.array(found.kept), np.array(wanted.kept), name, "(band numbers)")


def _selection(bands: np.ndarray) -> Blend:
    return Blend(bands, bands, np.zeros(len(bands), np.float32))


def _interpolation(have: np.ndarray, want: np.ndarray, name: str, unit: str) -> Blend:
    order = np.argsort(have, kind="stable")
    rising = have[order]
    step = np.median(np.diff(np.sort(want))) if len(want) > 1 else 10
    if want.min() < rising[0] - step - SAME_NM or want.max() > rising[-1] + step + SAME_NM:
        raise FusionError(
            f"{name} covers {rising[0]:g}–{rising[-1]:g} {unit}, but {want.min():g}–"
            f"{want.max():g} is needed. Give a file that covers that range, or prepare and train "
            "with only the bands in common."
        )

    lower = (np.searchsorted(rising, want + SAME_NM) - 1).clip(0)
    is_exact = (want - rising[lower] <= SAME_NM) | (lower == len(rising) - 1)
    upper = np.where(is_exact, lower, lower + 1)
    gap = rising[upper] - rising[lower]
    if gap.max() > WIDEST_GAP * step:
        widest = gap.argmax()
        raise FusionError(
            f"{name} has no usable band between {rising[lower[widest]]:g} and "
            f"{rising[upper[widest]]:g} {unit}, where one every {step:.3g} is needed. "
            "That is too wide to interpolate."
        )
    weight = np.divide(want - rising[lower], gap, out=np.zeros(len(want)), where=~is_exact)
    return Blend(order[lower], order[upper], weight.astype(np.float32))
