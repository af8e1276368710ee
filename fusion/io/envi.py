"""ENVI cubes: a text header beside a file of bare values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fusion.io.envi_header import AXES, DATA_TYPES, Header, read_header
from fusion.io.locations import Location, entries, folder_of
from fusion.io.outputs import atomic, write_text
from registry import FusionError, RawCube

_DATA_SUFFIXES = (".raw", ".dat", ".img", ".bil", ".bsq", ".bip", ".cube", ".float", ".bin")
NEVER_DATA = {
    *(".hdr", ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".npy", ".mat", ".h5", ".xml"),
    *(".log", ".txt", ".json", ".yaml", ".csv", ".sta", ".enp", ".ovr", ".prj", ".zip", ".bak"),
    *(".webp", ".gif", ".ppm", ".pgm", ".npz", ".hdf5", ".nc", ".jp2", ".vrt", ".tfw", ".msk"),
}


def is_header(path: Location) -> bool:
    """Whether `path` is named as an ENVI header is."""
    return path.suffix.lower() == ".hdr"


def header_beside(data: Location) -> Location | None:
    """The header of the file `data`: x.hdr or x.raw.hdr for x.raw."""
    folder = folder_of(data)
    names = [stem + end for stem in (data.name, data.stem) for end in (".hdr", ".HDR", ".Hdr")]
    return next((folder / name for name in names if (folder / name).is_file()), None)


def data_beside(header: Location) -> Location:
    """The file of values that `header` describes."""
    folder = folder_of(header)
    if (folder / header.stem).is_file():
        return folder / header.stem

    names = [header.stem + suffix for suffix in _DATA_SUFFIXES]
    found = [folder / name for name in names if (folder / name).is_file()] or [
        entry
        for entry in entries(folder, header.stem + ".")
        if entry.stem == header.stem and entry.suffix.lower() not in NEVER_DATA and entry.is_file()
    ]
    found = [data for data in found if str(header_beside(data)).lower() == str(header).lower()]
    if len(found) > 1:
        raise FusionError(
            f"{header} could describe {' or '.join(data.name for data in found)}. "
            "Give the path of the data file instead."
        )
    if not found:
        # This also refuses what is no ENVI header, which is the more useful thing to say.
        tiffs = (folder / f"{header.stem}{suffix}" for suffix in (".tif", ".tiff"))
        if read_header(header).file_type == "tiff" and (found := [t for t in tiffs if t.is_file()]):
            return found[0]
        raise FusionError(
            f"{header} has no data file beside it, such as {header.stem}.raw. Copy both files."
        )
    return found[0]


def with_header(raw: RawCube, header: Header) -> RawCube:
    """`raw` with what its `header` says about the values."""
    is_scaled = header.divisor != 1 or header.gain or header.offsets
    if is_scaled:
        scale = {"divisor": header.divisor, "gain": header.gain, "offset": header.offsets}
        raw = replace(raw, is_picture=False, **scale)  # type: ignore[arg-type]
    return replace(
        raw,
        wavelengths=header.wavelengths or raw.wavelengths,
        no_data=raw.no_data if header.no_data is None else header.no_data,
        bad_bands=header.bad_bands,
        exposure=header.exposure[0],
        exposure_unit=header.exposure[1],
    )


def write_envi(
    path: str | Path,
    array: np.ndarray,
    wavelengths: Sequence[float] | None = None,
    interleave: str = "bil",
    fields: Mapping[str, object] | None = None,
) -> Path:
    """Write (lines, samples[, bands]) values and their header, and return the header's path.

    Args:
        path: `x.hdr` gets its data in `x.raw`. Any other path names the data file, as `x.img` does.
        array: The values.
        wavelengths: One for each band, in nm.
        interleave: bsq, bil or bip.
        fields: Lines to add to the header or to replace. A list goes in braces, None drops the key.
    """
    path = Path(path)
    data = path.with_suffix(".raw") if is_header(path) else path
    header = path if is_header(path) else path.with_suffix(".hdr")
    cube = np.atleast_3d(array)
    codes = {np.dtype(name): code for code, name in DATA_TYPES.items()}
    lines = {
        "samples": cube.shape[1],
        "lines": cube.shape[0],
        "bands": cube.shape[2],
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": codes[cube.dtype.newbyteorder("=")],
        "interleave": interleave,
        "byte order": int(cube.dtype.str[0] == ">"),
        "wavelength units": None if wavelengths is None else "Nanometers",
        "wavelength": wavelengths,
        **(fields or {}),
    }
    with atomic(data) as partial, partial.open("wb") as file:
        for plane in cube.transpose(AXES[interleave]):
            file.write(np.ascontiguousarray(plane).data)
    text = "".join(f"{key} = {_text(value)}\n" for key, value in lines.items() if value is not None)
    write_text(header, "ENVI\n" + text)
    return header


def _text(value: object) -> str:
    if not isinstance(value, list | tuple | range | np.ndarray):
        return str(value)
    # The format has no escapes, so a name's own commas and braces would split or end the list.
    plain = str.maketrans("{},;\r\n", "()    ")
    return "{" + ", ".join(str(item).translate(plain) for item in value) + "}"
