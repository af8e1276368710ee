"""A cube or photo that is read a strip at a time, as real values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fusion.io.calibration import References
from fusion.io.channels import raw_of
from fusion.io.locations import Location
from fusion.io.markers import Bulk
from fusion.io.raw import Reading
from fusion.io.references import references_for
from registry import FusionError, RawCube

CACHED_VALUES = 1 << 18
"""A strip of this many values stays in the processor's cache from one step to the next."""

ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Raster:
    """Scaled and calibrated values, read on demand. Safe to read from any thread.

    Args:
        raw: The values as the file holds them.
        kept: The file's bands that are in use: all but the dropped, the bad and the dead.
        wavelengths: Those of the kept bands, in nm.
        divisor: From the file's values to real ones, where there are no references.
        no_data: The file's value for "not measured".
        references: What calibrates a raw scan.
        clip: The lowest and highest real value.
        bulk: If set, `read` refuses an undeclared no-data value.
    """

    raw: RawCube
    kept: tuple[int, ...]
    wavelengths: tuple[float, ...] | None
    divisor: float
    no_data: float | None
    references: References | None
    clip: tuple[float, float] | None
    bulk: Bulk | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        """What messages call it."""
        return self.raw.name

    @property
    def shape(self) -> tuple[int, int, int]:
        """Lines, samples and bands."""
        lines, samples, _ = self.raw.values.shape
        return lines, samples, len(self.kept)

    def read(
        self, rows: slice = ALL, bands: Sequence[int] | None = None, columns: slice = ALL
    ) -> np.ndarray:
        """A new float32 array of (rows, columns, bands), NaN where a value is invalid.

        Args:
            rows: The lines to read.
            bands: Places in `kept`. By default, all.
            columns: The samples to read.
        """
        wanted = self.kept if bands is None else tuple(self.kept[band] for band in bands)
        run = range(wanted[0], wanted[0] + len(wanted))
        chosen = slice(run.start, run.stop) if wanted == tuple(run) else list(wanted)

        source = self.raw.values[rows, columns]
        values = np.empty((*source.shape[:2], len(wanted)), np.float32)
        if not values.size:
            return values
        transparent = self.raw.transparent
        for strip in strips(len(values), values[0].size):
            hidden = None if transparent is None else transparent[rows, columns][strip]
            self._convert(source[strip][..., chosen], values[strip], (columns, chosen), hidden)
        return values

    def changed(self, **fields: Any) -> "Raster":
        """A copy in which the `fields` that say how to read the values are replaced."""
        return replace(self, **fields)

    @property
    def is_plain(self) -> bool:
        """Whether `read` does no more to the file's values than to divide and clip them."""
        raw = self.raw
        steps = (raw.transparent, raw.gain, raw.offset, raw.valid_range, self.no_data)
        return all(step is None for step in steps) and self.references is None

    def reads(self, array: np.ndarray) -> bool:
        """Whether its values come from `array` itself, and not from a copy."""
        pixels = self.pixels()
        return np.may_share_memory(self.raw.values if pixels is None else pixels, array)

    def pixels(self) -> np.ndarray | None:
        """The uint8 values of an 8-bit picture that `read` would only divide by 255."""
        return self._pixels

    @cached_property
    def _pixels(self) -> np.ndarray | None:
        raw = self.raw
        is_plain = self.is_plain and self.clip is None and self.divisor == 255
        is_whole = self.kept == tuple(range(raw.values.shape[2]))
        is_8_bit = raw.is_picture and raw.values.dtype == np.uint8
        if not (is_8_bit and is_plain):
            return None
        return raw.values if is_whole else raw.values.take(self.kept, axis=2)

    def _convert(
        self, source: np.ndarray, values: np.ndarray, sensor: tuple, hidden: np.ndarray | None
    ) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            _interleave(source, values)
            self._invalidate(source, values, hidden)

        _, bands = sensor
        if self.raw.gain:
            values *= np.array(self.raw.gain, np.float32)[bands]
        if self.raw.offset:
            values += np.array(self.raw.offset, np.float32)[bands]
        if self.references:
            values -= self.references.dark[sensor]
            values.clip(0, np.inf, out=values)
            values *= self.references.gain[sensor]
        elif self.divisor != 1:
            values /= np.float32(self.divisor)
        if self.clip:
            values.clip(*self.clip, out=values)

    def _invalidate(
        self, source: np.ndarray, values: np.ndarray, hidden: np.ndarray | None
    ) -> None:
        if self.no_data is not None and not np.isnan(self.no_data):
            # float32 cannot tell a large integer from its neighbours.
            is_wide = source.dtype.kind != "f" and source.itemsize > 2
            is_marked = source == self.no_data if is_wide else values == np.float32(self.no_data)
            np.copyto(values, np.nan, where=is_marked)
        if self.raw.valid_range:
            low, high = self.raw.valid_range
            np.copyto(values, np.nan, where=(values < low) | (values > high))
        if hidden is not None:
            values[hidden] = np.nan
        if source.dtype.kind != "f" and not self.bulk:
            return

        extremes = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if np.isinf(extremes).any():
            np.copyto(values, np.nan, where=np.isinf(values))
            extremes = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if self.bulk:
            self.bulk.check(values, *extremes)


def strips(rows: int, row_values: int, values: int = CACHED_VALUES) -> Iterator[slice]:
    """Cut `rows` rows, of `row_values` values each, into strips of about `values` values."""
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
    """Open a cube or photo in any known format.

    Args:
        path: The file, the folder of one ENVI cube, or a (lines, samples[, bands]) array.
        reading: Options, as a modality has them in dataset.yaml.
        references: Stand in for those that a raw scan does not have of its own.
        bands: How many bands are expected, which settles the band axis of a bare array.
    """
    reading = reading or Reading()
    source = Path(path) if isinstance(path, str) else path
    raw = raw_of(source, reading, bands)
    return raster_of(raw, reading, references_for(raw, source, reading, references))


def raster_of(raw: RawCube, reading: Reading, references: References | None = None) -> Raster:
    """`raw` with its `references`, and with the options of `reading`, which win over the file's."""
    if reading.divide_by and not references:
        raw = replace(raw, gain=None, offset=None)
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
    """A raster over (lines, samples[, bands]) `values` in memory, with `wavelengths` in nm."""
    return open_raster(
        values, Reading(wavelengths=None if wavelengths is None else (*wavelengths,))
    )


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
