"""From a path to the files that it means, and to the reader for their format."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fusion.io import envi
from fusion.io.envi_header import read_header
from fusion.io.locations import Location, entries, reading_errors
from fusion.io.raw import MAX_BANDS, Reading
from fusion.io.readers.envi import Envi
from fusion.io.readers.gdal import Gdal
from fusion.io.readers.hdf5 import ClassicNetcdf, Hdf5
from fusion.io.readers.matlab import Matlab
from fusion.io.readers.numpy import Numpy
from fusion.io.readers.picture import Picture
from fusion.io.readers.tiff import Tiff
from registry import FusionError, RawCube, Reader
from registry.catalogue import READERS
from registry.errors import blame
from registry.plugin import Plugin

REFERENCE_PREFIXES = ("WHITEREF", "DARKREF", "WHITEDARKREF")
PICTURES = Picture.suffixes

_BUILT_IN = (Envi, Picture, Tiff, Numpy, Matlab, Hdf5, ClassicNetcdf, Gdal)
"""In the order in which they are asked. Bare ENVI values can begin with anyone's signature."""


def added_readers() -> list[Plugin]:
    """The readers of the user's own plug-ins, which are asked before the built-in ones."""
    return [plugin for plugin in READERS.all().values() if plugin.factory not in _BUILT_IN]


def array_suffixes() -> set[str]:
    """The suffixes of every known format but ENVI and the ordinary pictures."""
    return {
        suffix for kind in _readers() if kind not in (Envi, Picture) for suffix in kind.suffixes
    }


def _readers() -> list[Any]:
    return [*(plugin.factory for plugin in added_readers()), *_BUILT_IN]


def files_of(path: Location) -> tuple[Location, ...]:
    """The files that the raster at `path` is read from. An ENVI cube's header comes first."""
    reader = _reader_for(path, Reading())
    with reading_errors(reader.path):
        return reader.files()


def options_of(path: Location) -> tuple[str, ...]:
    """Which of `variable` and `band_axis` can apply to the file at `path`."""
    kind = type(_reader_for(path, Reading()))
    if kind in (Envi, Picture, Gdal):
        return ()
    is_one_array = kind is Tiff or path.suffix.lower() == ".npy"
    return ("band_axis",) if is_one_array else ("band_axis", "variable")


def read_raw(path: Location, reading: Reading, bands: int | None = None) -> RawCube:
    """Open a file of any known format.

    Args:
        path: The file, or the folder of one ENVI cube.
        reading: The user's options, of which the reader gets `variable` and `band_axis`.
        bands: How many bands are expected, which finds the band axis of a bare array.
    """
    reader = _reader_for(path, reading, bands)
    file = reader.path
    if not (isinstance(file, Path) or reader.reads_archives):
        raise FusionError(f"{file} cannot be read from inside an archive. Unpack it first.")
    with reading_errors(file):
        raw = reader.read() if type(reader) in _BUILT_IN else _from_plugin(reader)
    if flaw := raw.flaw():
        raise FusionError(f"{file} cannot be used: {flaw}.")
    if raw.values.shape[2] > MAX_BANDS:
        raise FusionError(f"{file} has {raw.values.shape[2]} bands, over the limit, {MAX_BANDS:,}.")
    return _plain(raw, str(file))


def _from_plugin(reader: Reader) -> RawCube:
    name = type(reader).__name__
    try:
        raw = reader.read()
    except (FusionError, MemoryError):
        raise
    except Exception as error:
        raise FusionError(f"{name} cannot read {reader.path}. {blame(error)}") from error
    if not isinstance(raw, RawCube):
        raise FusionError(f"`read` of {name} must return a RawCube, not {type(raw).__name__}.")
    return raw


def _plain(raw: RawCube, name: str) -> RawCube:
    """With tuples of floats, and with one gain for all bands as a divisor, which keeps integers."""
    wavelengths, gain, offset = (
        None if listed is None else tuple(np.asarray(listed, float).tolist())
        for listed in (raw.wavelengths, raw.gain, raw.offset)
    )
    divisor, offset = float(raw.divisor), offset if offset and any(offset) else None
    factor = gain[0] if gain and len(set(gain)) == 1 else 0
    if math.isclose(factor * divisor, 1, rel_tol=1e-6):  # The file states its scale twice.
        gain, offset = None, offset and tuple(term * divisor for term in offset)
    elif factor > 0 and not offset:
        gain, divisor = None, float(f"{divisor / factor:.12g}")
    return replace(
        raw,
        name=raw.name or name,
        wavelengths=wavelengths,
        gain=gain,
        offset=offset,
        divisor=divisor,
        bad_bands=tuple(map(int, raw.bad_bands)),
    )


def _reader_for(path: Location, reading: Reading, bands: int | None = None) -> Reader:
    """The content decides. The suffix serves a damaged file, whose reader can name the damage."""
    with reading_errors(path):
        if not path.is_file():
            if not path.is_dir():
                raise FusionError(f"{path} does not exist.")
            path = _cube_in(path)
        with path.open("rb") as file:
            start = file.read(512)

        readers = [kind for kind in _readers() if isinstance(path, Path) or kind is not Gdal]
        kind = next((kind for kind in readers if kind.recognises(path, start)), None)
        kind = kind or next((one for one in readers if path.suffix.lower() in one.suffixes), None)
        if kind is None and (header := envi.header_beside(path)):
            read_header(header)  # What is wrong with the header is the useful thing to say.
    if kind is None:
        raise FusionError(
            f"{path} has no ENVI header ({path.stem}.hdr) beside it, and is none of the other "
            f"formats: {' '.join([*PICTURES, *sorted(array_suffixes())])}. "
            "A reader plug-in adds one, with --plugin FILE."
        )
    return kind(path, reading.variable, reading.band_axis, bands)


def _cube_in(folder: Location) -> Location:
    for place in (folder, folder / "capture"):
        headers = [
            entry
            for entry in entries(place)
            if envi.is_header(entry) and not entry.name.upper().startswith(REFERENCE_PREFIXES)
        ]
        if len(headers) > 1:
            names = ", ".join(header.name for header in headers[:5])
            raise FusionError(f"{place} holds {len(headers)} cubes ({names}). Name one of them.")
        if headers:
            return headers[0]
    raise FusionError(f"{folder} is a folder with no ENVI header (.hdr) in it. Name a file.")
