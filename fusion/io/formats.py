"""From a path to the files that it means, and to the reader for their format."""

from pathlib import Path

from fusion.io import arrays, envi
from fusion.io.locations import Location, entries, reading_errors
from fusion.io.pictures import read_picture
from fusion.io.raw import MAX_BANDS, RawCube, Reading
from fusion.io.tiff import read_tiff
from registry import FusionError

REFERENCE_PREFIXES = ("WHITEREF", "DARKREF", "WHITEDARKREF")

PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".gif", ".ppm", ".pgm")
_ARRAYS = {
    ".tif": read_tiff,
    ".tiff": read_tiff,
    ".npy": arrays.read_numpy,
    ".mat": arrays.read_matlab,
    ".h5": arrays.read_hdf5,
    ".hdf5": arrays.read_hdf5,
}


def files_of(path: Location) -> tuple[Location, ...]:
    """The one file of a picture or array, or the header and the data of an ENVI cube."""
    with reading_errors(path):
        if path.is_dir():
            path = _cube_in(path)
        if not path.is_file():
            raise FusionError(f"{path} does not exist.")
        if envi.is_header(path):
            return path, envi.data_beside(path)
        if path.suffix.lower() in (*PICTURES, *_ARRAYS):
            return (path,)
        if header := envi.header_beside(path):
            return header, path
    raise FusionError(
        f"{path} has no ENVI header ({path.stem}.hdr) beside it, and is none of the other "
        f"formats: {' '.join([*PICTURES, *_ARRAYS])}"
    )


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


def read_raw(path: Location, reading: Reading, bands: int | None = None) -> RawCube:
    """Open any supported file. `bands`, if known, finds the band axis of a bare array."""
    file, *data = files_of(path)
    with reading_errors(file):
        if data:
            return envi.read_envi(file, data[0])
        if file.suffix.lower() in PICTURES:
            return read_picture(file)
        if not isinstance(file, Path):
            raise FusionError(f"{file} cannot be read from inside an archive. Unpack it first.")
        raw = _ARRAYS[file.suffix.lower()](file, reading, bands)
    if raw.values.shape[2] > MAX_BANDS or raw.values.dtype.kind not in "uif":
        raise FusionError(
            f"{file} has {raw.values.shape[2]} bands of {raw.values.dtype}. "
            f"A cube has at most {MAX_BANDS:,} bands of real numbers."
        )
    return raw
