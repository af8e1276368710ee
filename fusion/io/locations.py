"""Files on disk and files in a zip archive, behind the same few operations."""

import os
import shutil
import sys
import tempfile
import time
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, cast
from weakref import WeakKeyDictionary

import numpy as np

from registry import FusionError

Location = Path | zipfile.Path

MAX_ARCHIVE_ENTRIES = 500_000
_BYTES_AN_ENTRY = 200
MAX_UNPACKED_BYTES = 64 * 10**9
MAX_TEXT_BYTES = 20 * 10**6
MAX_BYTES_IN_MEMORY = 256 * 10**6
_LEAST_KEPT_BYTES = 10**7
_MOST_KEPT = 200
"""Each holds a file open, and a process may have as few as 256."""

_unpacked: WeakKeyDictionary[zipfile.ZipFile, dict[str, np.ndarray]] = WeakKeyDictionary()


def open_archive(path: Path) -> zipfile.Path:
    """The root of the zip at `path`."""
    with reading_errors(path), path.open("rb") as file:
        # ZipFile has no public way to tell its entries' number before it has built them all.
        end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
        count, list_bytes = end[4:6] if end else (0, 0)
        if max(count, list_bytes // _BYTES_AN_ENTRY) > MAX_ARCHIVE_ENTRIES:
            raise FusionError(f"{path} has over {MAX_ARCHIVE_ENTRIES:,} entries, the limit.")
        return zipfile.Path(zipfile.ZipFile(path))


def is_hidden(name: str) -> bool:
    """Whether a file of this `name` is hidden, or is the system's litter."""
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def folder_of(file: Location) -> Location:
    """The folder that holds a `file`."""
    return cast(Location, file.parent)


def entries(folder: Location, prefix: str = "") -> list[Location]:
    """What a folder holds that begins with `prefix`, in any case, without the system's litter."""
    if not folder.is_dir():
        return []
    # Each of thousands of boards may ask about one folder. A fresh date may not yet be the last.
    if isinstance(folder, Path) and (changed := folder.stat().st_mtime) < time.time() - 3:
        names = _remembered(folder.absolute(), changed)
    else:
        names = _names(folder)
    start = bisect_left(names, prefix.upper(), key=str.upper)
    stop = bisect_left(names, prefix.upper() + chr(sys.maxunicode), key=str.upper)
    return [folder / name for name in names[start:stop]]


def _names(folder: Location) -> list[str]:
    names = os.listdir(folder) if isinstance(folder, Path) else [e.name for e in folder.iterdir()]  # noqa: PTH208
    return sorted((name for name in sorted(names) if not is_hidden(name)), key=str.upper)


@lru_cache(maxsize=16)
def _remembered(folder: Path, changed: float) -> list[str]:
    return _names(folder)


def size_of(file: Location) -> int:
    """The bytes of a `file`, unpacked."""
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).file_size


def read_small(file: Location, limit: int = MAX_TEXT_BYTES) -> bytes:
    """The bytes of a `file`, which is refused if it has more than `limit`."""
    with reading_errors(file):
        if size_of(file) > limit:
            raise FusionError(f"{file} is over {in_units(limit)}, the limit for text.")
        return file.read_bytes()


def stamp_of(file: Location) -> str:
    """Changes whenever the file does, and costs no reading."""
    if isinstance(file, Path):
        status = file.stat()
        place = f"{_resolved(file.absolute().parent)}{os.sep}{file.name}"
        return f"{place} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return f"{file} {size_of(file)} {file.root.getinfo(file.at).CRC}"


@lru_cache(maxsize=64)
def _resolved(folder: Path) -> Path:
    return folder.resolve()


def mapped(file: Location) -> np.ndarray:
    """A file's bytes. An archive's entry is unpacked to a temporary file that has no name.

    `prepare` needs each cube four times, so entries stay unpacked as long as their archive is
    open, provided that the disk would still hold the whole archive once more.
    """
    if isinstance(file, Path):
        return np.asarray(np.memmap(file, mode="r"))
    kept = _unpacked.setdefault(file.root, {})
    if (content := kept.get(file.at)) is not None:
        return content

    with _temporary(size_of(file), file) as copy, file.open("rb") as packed:
        shutil.copyfileobj(packed, copy, 1 << 20)
        copy.flush()
        content = np.asarray(np.memmap(copy, mode="r"))
    if content.size > _LEAST_KEPT_BYTES and len(kept) < _MOST_KEPT:
        whole = sum(entry.file_size for entry in file.root.filelist)
        if shutil.disk_usage(tempfile.gettempdir()).free > whole:
            kept[file.at] = content
    return content


def room_for(shape: tuple[int, ...], dtype: np.dtype, file: Location | str) -> np.ndarray:
    """An array to decompress `file` into: in memory when small, else in a temporary file."""
    size = int(np.prod(shape, dtype=object)) * dtype.itemsize
    if size <= MAX_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    with _temporary(size, file) as backing:
        return np.asarray(np.memmap(backing, dtype, "w+", shape=shape))


def _temporary(size: int, file: Location | str) -> IO[bytes]:
    folder = tempfile.gettempdir()
    if size > MAX_UNPACKED_BYTES:
        raise FusionError(
            f"{file} unpacks to {in_units(size)}, over the limit of "
            f"{in_units(MAX_UNPACKED_BYTES)}. Save it uncompressed."
        )
    if size > shutil.disk_usage(folder).free:
        raise FusionError(
            f"{file} unpacks to {in_units(size)}, more than is free in {folder}. "
            "Set TMPDIR to a folder with more room."
        )
    return tempfile.TemporaryFile()


def in_units(size: int) -> str:
    """A `size` in bytes as people read it, such as 1.2 GB."""
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= factor:
            return f"{size / factor:,.1f} {unit}"
    return f"{size} bytes"


@contextmanager
def reading_errors(file: Location) -> Iterator[None]:
    """Name the file in whatever a decoder raises: each has exceptions of its own for damage."""
    try:
        yield
    except (FusionError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise FusionError(f"Cannot read {file}: {error.strerror}.") from error
        raise FusionError(
            f"Cannot read {file}: {error}. It is damaged, or not what its name says. Copy it again."
        ) from error
