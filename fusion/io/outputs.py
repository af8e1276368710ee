"""Results appear whole or not at all, and one command at a time writes to a place."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from registry import FusionError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary name with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.partial-{os.getpid()}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


@contextmanager
def claimed(output: Path) -> Iterator[None]:
    """Hold a file or folder against other commands. The hold ends with the process."""
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(output.with_name(f".{output.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FusionError(
            f"Another command is writing to {output}. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()
