"""What `prepare` needs to know of one modality of one sample, from one look at its files."""

import mmap
from dataclasses import replace

import numpy as np

from fusion.io.arrays import UnknownBandAxis
from fusion.io.calibration import dark_of
from fusion.io.formats import added_readers, files_of
from fusion.io.locations import Location, stamp_of
from fusion.io.markers import Bulk
from fusion.io.raster import Raster
from fusion.io.references import reference_files
from fusion.io.stacks import open_stack
from fusion.store.brightness import Brightness
from fusion.store.building.fingerprints import fingerprints_of
from fusion.store.building.journal import Journal, digest, digest_array
from fusion.store.dataset import Capture
from fusion.store.preparation import Bands, Record, channels_by_file
from fusion.store.sampling import examine, suits_float16
from registry import FusionError, Georeference
from registry.reader import BandAxis


class CaptureFacts(Record):
    """The journal keeps these, so that a file that has not changed is not opened again."""

    fingerprint: str
    """Of the values, in the order that the file has them."""
    pixels: str
    """Of the values, in whatever order and format."""
    meaning: str
    """Of the values, and of all that turns them into real ones."""
    shape: tuple[int, int]
    bands: Bands
    empty_bands: tuple[int, ...]
    """Those that nothing marks as bad, but that are invalid in most pixels."""
    band_axis: BandAxis | None
    file_bands: tuple[int, ...]
    has_last_band: bool
    """Whether `bands` names the last one, which in new files is then no alpha either."""
    georeference: Georeference | None
    dtype: str
    divisor: float | None
    """None if more than a division makes the values real."""
    states_scale: bool
    references: dict[str, str]
    """Tells one `white` from another, and one `dark`."""
    is_picture: bool
    is_8_bit: bool
    highest: int | None
    """The highest value of a 16-bit photo whose scale nobody states."""
    brightness: tuple[Brightness, ...]
    suits_float16: bool
    bulk: Bulk | None
    """The range of nearly all values, against which the rest are checked as they are written."""

    @property
    def held_as(self) -> str:
        """The key under which the journal may hold the opened files."""
        return f"{self.meaning} {self.is_picture}"


def open_capture(capture: Capture, band_axis: BandAxis | None) -> Raster:
    """Open the files of `capture`, given the `band_axis` that the survey found."""
    return open_stack(capture.paths, capture.reading.model_copy(update={"band_axis": band_axis}))


def stamps_of(*paths: Location | None) -> list[str]:
    """Changes whenever a file that is read for one of the `paths` does."""
    return [stamp_of(file) for path in paths if path for file in files_of(path)]


def look_at(capture: Capture, drawn: tuple[int, int] | None, journal: Journal) -> CaptureFacts:
    """The facts of a capture, from the journal if it has them.

    Args:
        capture: The files and their options.
        drawn: The size of the labels on them, which can tell a bare array's band axis.
        journal: The finished steps.
    """
    stamps: dict[str, list[str]] = {"white": [], "dark": []}
    for path in capture.paths:
        white, dark = reference_files(path, capture.reading)
        stamps["white"] += stamps_of(white, dark_of(white) if white else None)
        stamps["dark"] += stamps_of(dark)
    references = {kind: digest(own) for kind, own in stamps.items() if own}
    readers = [plugin.fingerprint for plugin in added_readers()]
    key = digest("files", stamps_of(*capture.paths), references, capture.reading, readers)

    def look() -> CaptureFacts:
        raster, axis = _opened(capture, drawn)
        facts, raw = _facts(capture, raster, axis, references), raster.raw
        if not raster.references:
            journal.hold(facts.held_as, raw.values.nbytes, lambda: _in_memory(raster))
        return facts

    return journal.once(key, CaptureFacts, look)


def _in_memory(raster: Raster) -> Raster:
    """A memory map would hold its file open."""
    raw = raster.raw
    values = raw.values.copy("K") if _is_mapped(raw.values) else raw.values
    return raster.changed(raw=replace(raw, values=values, alpha=None, palette_indices=None))


def _is_mapped(values: object) -> bool:
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, mmap.mmap)


def _facts(
    capture: Capture, raster: Raster, axis: BandAxis | None, references: dict[str, str]
) -> CaptureFacts:
    raw, is_8_bit = raster.raw, raster.pixels() is not None
    parts = channels_by_file(raster.kept, raw.parts)
    examined = examine(raster, parts, capture.reading.check_values)
    pixels, bulk = examined.pixels, None if examined.is_whole else examined.raster.bulk
    empty = [raster.kept[band] for band in np.flatnonzero(np.isnan(pixels).mean(axis=0) > 0.5)]
    if len(empty) == len(raster.kept):
        raise FusionError(f"{raw.name} has no band that is valid in most of its pixels.")

    fingerprint, in_any_order = fingerprints_of(raw.values)
    arrays = [raw.transparent, *((r.dark, r.span) if (r := raster.references) else ())]
    scale = (raw.gain, raw.offset, raw.valid_range)
    is_divided = not (references or raw.gain or raw.offset)
    is_unstated = raw.is_picture and raw.divisor == 65535 and not capture.reading.divide_by
    return CaptureFacts(
        fingerprint=fingerprint,
        pixels=in_any_order,
        meaning=digest(
            fingerprint,
            [digest_array(array) for array in arrays if array is not None],
            (raster.divisor, raster.no_data, raster.clip, Bands.of(raster)),
            *(scale if any(scale) else ()),
        ),
        shape=raster.shape[:2],
        bands=Bands.of(raster).without({*empty}),
        empty_bands=tuple(empty),
        band_axis=axis,
        file_bands=raw.parts,
        has_last_band=raw.values.shape[2] - 1 in (capture.reading.bands or ()),
        georeference=raw.georeference,
        dtype=raw.values.dtype.name,
        divisor=raster.divisor if is_divided else None,
        states_scale=raw.divisor != 1 and not raw.is_picture,
        references=references,
        is_picture=raw.is_picture,
        is_8_bit=is_8_bit,
        highest=int(np.nanmax(raw.values)) if is_unstated and is_divided else None,
        brightness=examined.brightness,
        suits_float16=is_8_bit
        or suits_float16(pixels.clip(*raster.clip) if raster.clip else pixels),
        bulk=bulk and replace(bulk, name=""),
    )


def _opened(capture: Capture, drawn: tuple[int, int] | None) -> tuple[Raster, BandAxis | None]:
    try:
        return open_stack(capture.paths, capture.reading), capture.reading.band_axis
    except UnknownBandAxis as error:
        fitting = [axis for axis, grid in error.grids.items() if grid == drawn]
        if len(fitting) != 1:
            raise
        return open_capture(capture, fitting[0]), fitting[0]
