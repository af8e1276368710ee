"""A cube or photo that is read a strip at a time, as real values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from fusion.io.arrays import from_array
from fusion.io.calibration import References, check_fit, read_references, reference_files
from fusion.io.formats import read_raw
from fusion.io.locations import Location
from fusion.io.raw import RawCube, Reading
from registry import FusionError

CACHED_VALUES = 1 << 18
"""A strip of this many values stays in the processor's cache from one step to the next."""

ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Raster:
    """Scaled and calibrated values, read on demand. Safe to read from any thread.

    `kept` lists the file's bands that are in use: all but the dropped, the bad and the dead.
    """

    raw: RawCube
    kept: tuple[int, ...]
    wavelengths: tuple[float, ...] | None
    divisor: float
    no_data: float | None
    references: References | None
    clip: tuple[float, float] | None

    @property
    def name(self) -> str:
        return self.raw.name

    @property
    def shape(self) -> tuple[int, int, int]:
        """Lines, samples and bands."""
        lines, samples, _ = self.raw.values.shape
        return lines, samples, len(self.kept)

    def read(
        self, rows: slice = ALL, bands: Sequence[int] | None = None, columns: slice = ALL
    ) -> np.ndarray:
        """A new float32 array of (rows, columns, bands), NaN where a value is invalid."""
        wanted = self.kept if bands is None else tuple(self.kept[band] for band in bands)
        run = range(wanted[0], wanted[0] + len(wanted))
        chosen = slice(run.start, run.stop) if wanted == tuple(run) else list(wanted)

        source = self.raw.values[rows, columns]
        values = np.empty((*source.shape[:2], len(wanted)), np.float32)
        if not values.size:
            return values
        for strip in strips(len(values), values[0].size):
            self._convert(source[strip][..., chosen], values[strip], (columns, chosen))
        if self.raw.transparent is not None:
            values[self.raw.transparent[rows, columns]] = np.nan
        return values

    def pixels(self) -> np.ndarray | None:
        """The uint8 values of an 8-bit picture that `read` would only divide by 255."""
        return self._pixels

    @cached_property
    def _pixels(self) -> np.ndarray | None:
        raw = self.raw
        changes = (raw.transparent, self.no_data, self.references, self.clip)
        is_plain = all(change is None for change in changes) and self.divisor == 255
        is_whole = self.kept == tuple(range(raw.values.shape[2]))
        is_8_bit = raw.is_picture and raw.values.dtype == np.uint8
        if not (is_8_bit and is_plain):
            return None
        return raw.values if is_whole else raw.values.take(self.kept, axis=2)

    def _convert(self, source: np.ndarray, values: np.ndarray, sensor: tuple) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            _interleave(source, values)
            if self.no_data is not None:
                np.copyto(values, np.nan, where=values == np.float32(self.no_data))
            if source.dtype.kind == "f" and not np.isfinite(values).all():
                np.copyto(values, np.nan, where=np.isinf(values))
        if self.references:
            values -= self.references.dark[sensor]
            values.clip(0, np.inf, out=values)
            values *= self.references.gain[sensor]
        elif self.divisor != 1:
            values /= np.float32(self.divisor)
        if self.clip:
            values.clip(*self.clip, out=values)


def strips(rows: int, row_values: int, values: int = CACHED_VALUES) -> Iterator[slice]:
    """Cut `rows` rows into strips of about `values` values."""
    step = max(1, values // max(1, row_values))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def _interleave(source: np.ndarray, values: np.ndarray) -> None:
    """Copy to pixel-interleaved float32. OpenCV transposes seven times as fast as NumPy."""
    _, samples, bands = source.shape
    if source.strides[1] != source.itemsize or samples * bands < 2048 or min(samples, bands) < 2:
        np.copyto(values, source, casting="unsafe")
        return
    for line, target in zip(source, values, strict=True):
        cv2.transpose(np.require(line.T, np.float32, "A"), target)


def open_raster(
    path: str | Location | np.ndarray,
    reading: Reading | None = None,
    *,
    references: References | None = None,
    bands: int | None = None,
) -> Raster:
    """Open a cube or photo in any supported format, or a (lines, samples[, bands]) array.

    `references` calibrate a scan that has none of its own. `bands`, the expected number of bands,
    settles which axis holds them in a bare array.
    """
    reading = reading or Reading()
    white: Location | None
    dark: Location | None
    if isinstance(path, np.ndarray):
        raw = from_array(path, "The array", "last")
        white, dark = reading.white, reading.dark
    else:
        path = Path(path) if isinstance(path, str) else path
        raw = read_raw(path, reading, bands)
        white, dark = reference_files(path, reading)

    raw = _with_alpha(raw, reading)
    if white or dark:
        references = read_references(raw, white, dark, reading)
    elif references:
        check_fit(references.dark.shape, raw, "The reference that was used in training")

    return raster_of(raw, reading, references and references.for_scan(raw))


def raster_of(raw: RawCube, reading: Reading, references: References | None = None) -> Raster:
    """A file's values with the user's options, which win over what the file says."""
    kept = _kept_bands(raw, reading, references)
    wavelengths = raw.wavelengths or reading.wavelengths
    return Raster(
        raw=raw,
        kept=kept,
        wavelengths=wavelengths and tuple(wavelengths[band] for band in kept),
        divisor=reading.divide_by or raw.divisor,
        no_data=raw.no_data if reading.no_data is None else reading.no_data,
        references=references,
        clip=reading.clip,
    )


def array_raster(values: np.ndarray, wavelengths: Sequence[float] | None = None) -> Raster:
    """A raster over (lines, samples[, bands]) in memory. 8-bit pictures are read as 0-1."""
    return open_raster(
        values, Reading(wavelengths=None if wavelengths is None else (*wavelengths,))
    )


def _with_alpha(raw: RawCube, reading: Reading) -> RawCube:
    """Some datasets keep another camera's picture in the alpha band, where 0 hides nothing."""
    is_band = reading.alpha == "band" or raw.values.shape[2] in (reading.bands or ())
    if raw.alpha is None or (reading.alpha == "mask" and not is_band):
        return raw
    values = np.dstack([raw.values, raw.alpha]) if is_band else raw.values
    return replace(raw, values=values, transparent=None, alpha=None)


def _kept_bands(raw: RawCube, reading: Reading, references: References | None) -> tuple[int, ...]:
    count = raw.values.shape[2]
    if not raw.wavelengths and reading.wavelengths and len(reading.wavelengths) != count:
        raise FusionError(
            f"{raw.name} has {count} bands, but {len(reading.wavelengths)} wavelengths are given."
        )
    for key, named in (("bands", reading.bands or ()), ("drop_bands", reading.drop_bands)):
        if max(named, default=0) >= count:
            raise FusionError(
                f"{key} names band {max(named)}, but {raw.name} has only bands 0 to {count - 1}."
            )
    unused = {*reading.drop_bands, *raw.bad_bands, *(references.dead_bands if references else ())}
    wanted = reading.bands or range(count)
    if unused.issuperset(wanted):
        raise FusionError(
            f"{raw.name} has no band left: all {len(wanted)} are dropped or marked bad."
        )
    return tuple(band for band in wanted if band not in unused)
