"""ENVI cubes, mapped into memory."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from fusion.io import envi
from fusion.io.envi_header import AXES, Header, is_envi_header, read_header
from fusion.io.georeferencing import georeference_of, opened_by_gdal
from fusion.io.locations import in_units, mapped, size_of
from fusion.io.readers.tiff import Tiff
from registry import FusionError, RawCube, Reader, register_reader

_WITH_A_TAIL = ("pci", "erdas")
"""File types that keep records of their own after the values."""


@register_reader("envi")
class Envi(Reader):
    """ENVI: a text header beside a file of bare values. Either one names the cube."""

    suffixes = (".hdr",)
    reads_archives = True

    @classmethod
    def recognises(cls, path: Path, start: bytes) -> bool:
        if envi.is_header(path):
            return True
        header = None if path.suffix.lower() in envi.NEVER_DATA else envi.header_beside(path)
        return header is not None and is_envi_header(header)

    def files(self) -> tuple[Path, ...]:
        """The header, and then the data."""
        if envi.is_header(self.path):
            return self.path, envi.data_beside(self.path)  # type: ignore[return-value]
        return envi.header_beside(self.path), self.path  # type: ignore[return-value]

    def read(self) -> RawCube:
        header_path, data = self.files()
        header = read_header(header_path)
        if header.file_type == "tiff":
            return Tiff(data).read()

        raw = RawCube(_values(header, header_path, data), name=str(header_path))
        if header.has_map and isinstance(data, Path):
            with suppress(OSError), opened_by_gdal(data, "ENVI") as dataset:
                raw = replace(raw, georeference=georeference_of(dataset))
        return envi.with_header(raw, header)


def _values(header: Header, header_path: Path, data: Path) -> np.ndarray:
    axes = AXES[header.interleave]
    frames, *frame = (header.shape[axis] for axis in axes)
    before, after = header.frame_offsets
    frame_bytes = math.prod(frame) * header.dtype.itemsize
    expected = header.offset + frames * (before + frame_bytes + after)

    actual = size_of(data)
    if actual < expected or (actual > expected and not header.file_type.startswith(_WITH_A_TAIL)):
        advice = (
            "The file is cut short. Copy it again."
            if actual < expected
            else "The header does not belong to this file, or its sizes or data type are wrong."
        )
        padding = " with major frame offsets" if before or after else ""
        raise FusionError(
            f"{header_path} describes {' x '.join(map(str, header.shape))} {header.dtype.name} "
            f"values{padding} ({in_units(expected)}, {expected} bytes), but {data.name} holds "
            f"{in_units(actual)} ({actual} bytes). {advice}"
        )

    content = mapped(data)[header.offset : expected].reshape(frames, -1)
    values = content[:, before : before + frame_bytes].view(header.dtype)
    return values.reshape(frames, *frame).transpose(np.argsort(axes))
