"""Find the boards' files from patterns such as `hsi/pcb{id}/*.hdr`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from unicodedata import normalize

from fusion.io.envi import is_header
from fusion.io.formats import REFERENCE_PREFIXES
from fusion.io.locations import Location, entries
from registry import FusionError

ID = "{id}"


class Finder:
    """The files under `root` that some patterns match, by pattern and board id."""

    def __init__(self, root: Location, patterns: Iterable[str]) -> None:
        self._root = root
        matches = [
            (pattern, board, path)
            for pattern in dict.fromkeys(patterns)
            for board, path in _walk(*self._start(pattern), None)
        ]
        # With {id}.png beside {id}_mask.png, a_mask.png is a's mask and not a board of its own.
        shortest = {
            str(path): len(board)
            for _, board, path in sorted(matches, key=lambda match: -len(match[1]))
        }
        self._found: dict[str, dict[str, list[Location]]] = defaultdict(dict)
        for pattern, board, path in matches:
            if len(board) == shortest[str(path)]:
                self._found[pattern].setdefault(board, []).append(path)

    def ids(self, pattern: str) -> set[str]:
        return set(self._found[pattern]) - {""}

    def find_all(self, pattern: str) -> list[Location]:
        """The files of a pattern without an id. If there is none, the path where it should be."""
        return self._found[pattern].get("") or [self.find(pattern, "")]

    def files(self, board: str) -> list[Location]:
        """What all the patterns match for one `board`."""
        return [path for found in self._found.values() for path in found.get(board, ())]

    def find(self, pattern: str, board: str) -> Location:
        """The file of a board. If there is none, the path where it should be."""
        found = self._found[pattern].get(board if ID in pattern else "", [])
        if len(found) > 1:
            raise FusionError(
                f"{pattern} matches both {found[0]} and {found[1]}. Make the pattern narrower."
            )
        if found:
            return found[0]
        folder, parts = self._start(pattern.replace(ID, board))
        return folder.joinpath(*parts)

    def _start(self, pattern: str) -> tuple[Location, tuple[str, ...]]:
        path = PurePath(pattern.replace("\\", "/"))
        if pattern.startswith("~/"):
            return Path.home(), path.parts[1:]
        return (Path(path.anchor), path.parts[1:]) if path.anchor else (self._root, path.parts)


def _walk(
    folder: Location, parts: tuple[str, ...], board: str | None
) -> Iterator[tuple[str, Location]]:
    if not parts:
        yield board or "", folder
        return

    part = parts[0]
    literal = part if board is None else part.replace(ID, board)
    if ID not in literal and "*" not in part and (folder / literal).exists():
        yield from _walk(folder / literal, parts[1:], board)
        return

    expression = _expression(part, board)
    for entry in entries(folder):
        match = expression.fullmatch(normalize("NFC", entry.name))
        if match and not _is_companion(entry, part):
            yield from _walk(entry, parts[1:], match.groupdict().get("id", board))


def _expression(part: str, board: str | None) -> re.Pattern[str]:
    """A suffix matches in any letter case, and `*` matches any text."""
    stem, suffix = re.fullmatch(r"(.*?)(\.\w+)?", normalize("NFC", part), re.DOTALL).groups("")  # type: ignore[union-attr]
    text = re.sub(r"(\\\*)+", ".*", re.escape(stem))
    if board is None:
        text = text.replace(re.escape(ID), "(?P<id>.+)", 1).replace(re.escape(ID), "(?P=id)")
    else:
        text = text.replace(re.escape(ID), re.escape(board))
    return re.compile(f"{text}(?i:{re.escape(suffix)})")


def _is_companion(entry: Location, part: str) -> bool:
    """A header or a reference belongs to a cube, unless the pattern asks for it by name."""
    if entry.name.upper().startswith(REFERENCE_PREFIXES):
        return not part.upper().startswith(("WHITE", "DARK"))
    return is_header(entry) and not part.lower().endswith(".hdr")


def in_order(ids: Iterable[str]) -> list[str]:
    """Sort as people count: 2 before 10."""
    return sorted(ids, key=lambda text: (re.sub(r"\d+", lambda n: n[0].zfill(20), text), text))
