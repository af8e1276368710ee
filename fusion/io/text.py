"""Bytes to text, for every text format that users bring."""

import math

import charset_normalizer

from fusion.io.locations import MAX_TEXT_BYTES, Location, read_small
from registry import FusionError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
"""What editors and spreadsheets save. Among more, short files such as ours are often misjudged."""


def decode(content: bytes, name: str) -> str:
    """The text of a file's bytes, without a byte-order mark.

    Args:
        content: UTF-8, Windows-1252 (which covers Latin-1), or UTF-16 or UTF-32 with their mark.
        name: The file's name, for the error if it is not text.
    """
    # With no sample to judge, the bytes' validity alone decides: `±1%` looks like noise otherwise.
    match = charset_normalizer.from_bytes(
        content,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    text = str(match).rstrip("\0\x1a")  # Old programs pad a file, or mark its end.
    if match is None or "\0" in text:
        raise FusionError(f"{name} is not plain text in a known encoding. Save it as UTF-8.")
    return text


def read_text(file: Location, limit: int = MAX_TEXT_BYTES) -> str:
    """A text file's content.

    Args:
        file: A file on disk or in an archive.
        limit: The size in bytes above which it is refused.
    """
    return decode(read_small(file, limit), str(file))


def read_lines(file: Location) -> list[str]:
    """A text file's lines, without the space around them.

    Args:
        file: A file on disk or in an archive.
    """
    return [line.strip() for line in read_text(file).splitlines()]
