"""ENVI cubes: a text header beside a file of bare values."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fusion.io.envi_header import AXES, DATA_TYPES, read_header
from fusion.io.locations import Location, entries, folder_of, in_units, mapped, size_of
from fusion.io.outputs import atomic, write_text
from fusion.io.raw import RawCube
from registry import FusionError

_DATA_SUFFIXES = (".raw", ".dat", ".img", ".bil", ".bsq", ".bip", ".cube", ".float", ".bin")
_NEVER_DATA = {
    *(".hdr", ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".npy", ".mat", ".h5", ".xml"),
    *(".log", ".txt", ".json", ".yaml", ".csv", ".sta", ".enp", ".ovr", ".prj", ".zip", ".bak"),
}


def is_header(path: Location) -> bool:
    return path.suffix.lower() == ".hdr"


def header_beside(data: Location) -> Location | None:
    folder = folder_of(data)
    names = [stem + end for stem in (data.name, data.stem) for end in (".hdr", ".HDR", ".Hdr")]
    return next((folder / name for name in names if (folder / name).is_file()), None)


def data_beside(header: Location) -> Location:
    folder = folder_of(header)
    if (folder / header.stem).is_file():
        return folder / header.stem

    names = [header.stem + suffix for suffix in _DATA_SUFFIXES]
    found = [folder / name for name in names if (folder / name).is_file()] or [
        entry
        for entry in entries(folder, header.stem + ".")
        if entry.stem == header.stem and entry.suffix.lower() not in _NEVER_DATA and entry.is_file()
    ]
    found = [data for data in found if str(header_beside(data)).lower() == str(header).lower()]
    if len(found) > 1:
        raise FusionError(
            f"{header} could describe {' or '.join(data.name for data in found)}. "
            "Give the path of the data file instead."
        )
    if not found:
        read_header(header)  # That it is no ENVI header is the more useful thing to say.
        raise FusionError(
            f"{header} has no data file beside it, such as {header.stem}.raw. Copy both files."
        )
    return found[0]


def read_envi(header_path: Location, data: Location) -> RawCube:
    header = read_header(header_path)
    expected = header.offset + math.prod(header.shape) * header.dtype.itemsize
    actual = size_of(data)
    if actual != expected:
        advice = (
            "The file is cut short. Copy it again."
            if actual < expected
            else "The header does not belong to this file, or its sizes or data type are wrong."
        )
        raise FusionError(
            f"{header_path} describes {' x '.join(map(str, header.shape))} {header.dtype.name} "
            f"values ({in_units(expected)}, {expected} bytes), but {data.name} holds "
            f"{in_units(actual)} ({actual} bytes). {advice}"
        )

    axes = AXES[header.interleave]
    values = mapped(data)[header.offset :].view(header.dtype)
    return RawCube(
        name=str(header_path),
        values=values.reshape([header.shape[axis] for axis in axes]).transpose(np.argsort(axes)),
        wavelengths=header.wavelengths,
        divisor=header.divisor,
        no_data=header.no_data,
        bad_bands=header.bad_bands,
        exposure=header.exposure,
    )


def write_envi(
    path: str | Path,
    array: np.ndarray,
    wavelengths: Sequence[float] | None = None,
    interleave: str = "bil",
    fields: Mapping[str, object] | None = None,
) -> Path:
    """Write (lines, samples[, bands]) values and their header, and return the header's path.

    `x.hdr` gets its data in `x.raw`; any other path names the data file, as in `x.img` or `x`.
    `fields` adds to the header or replaces its lines: a list goes in braces, None drops the key.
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
