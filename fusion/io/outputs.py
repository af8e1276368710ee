"""Results appear whole or not at all, and one command at a time writes to a place."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from registry import FusionError


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """Give a temporary name with the same suffix, which becomes `path` if the block succeeds.

    What is `durable` is on the disk by then, so that a power cut cannot leave it hollow.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.partial-{os.getpid()}{path.suffix}")
    try:
        yield partial
        if durable:
            force_to_disk(partial)
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def force_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file)


def write_text(path: Path, text: str, durable: bool = False) -> None:
    with atomic(path, durable) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def require_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FusionError(f"{folder} is a file. Give --out a folder.")


def require_free(folder: Path, names: Iterable[str]) -> None:
    require_folder(folder)
    for name in names:
        if (folder / name).exists():
            raise taken(folder / name)


def taken(path: Path) -> FusionError:
    return FusionError(f"{path} holds another result. Choose another --out, or add --overwrite.")


@contextmanager
def claimed(output: Path) -> Iterator[None]:
    """Hold a file or folder against other commands. The hold ends with the process."""
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    path = output.with_name(f".{output.name}.lock")
    lock = FileLock(path, blocking=False)
    try:
        # Each holder deletes the file, so a lock on one that has since been deleted is no lock.
        with path.open("a") as opened:
            lock.acquire()
            is_held = os.path.samestat(os.fstat(opened.fileno()), path.stat())
    except (Timeout, FileNotFoundError):
        is_held = False
    try:
        if not is_held:
            raise FusionError(
                f"Another command is writing to {output}. Wait for it, or choose another --out."
            )
        yield
    finally:
        if is_held:
            with suppress(OSError):  # On Windows, the release deletes it.
                path.unlink()
        lock.release()
