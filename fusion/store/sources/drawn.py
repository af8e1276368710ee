"""The shapes that a dataset.yaml names as labels: a file for each sample, or one for all."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath, PureWindowsPath

from fusion.io.console import note
from fusion.io.drawings import SUFFIXES, read_drawings
from fusion.io.locations import Location
from fusion.io.raster import open_raster
from fusion.io.shapes import Sheet
from fusion.store.dataset import Capture, some
from fusion.store.sources.names import Names, part_named
from fusion.store.sources.patterns import ID, Finder
from registry import FusionError

Captures = Mapping[str, Mapping[str, Capture]]
"""By sample and by modality."""
_IF_UNLABELLED = "If the sample has no labels, list it under `unlabelled`."


def is_drawn(pattern: str) -> bool:
    """Whether `pattern` is of files of shapes, and not of masks."""
    return pattern.lower().endswith(SUFFIXES)


def note_crowds(sheets: Iterable[Sheet]) -> None:
    """Say how many boxes of the `sheets` are no objects."""
    if crowds := sum(shape.is_crowd for sheet in sheets for shape in sheet.shapes):
        note(
            f"{crowds:,} boxes are marked as crowds, so they count in no loss or score. "
            "If they are single objects, set their `iscrowd` to 0."
        )


class DrawnLabels:
    """The sheets of one pattern.

    Args:
        pattern: Of the label files.
        finder: Has found them.
        captures: The files of every sample, by which one file for all names them.
        passed_over: Samples that are left out on purpose.
    """

    def __init__(
        self, pattern: str, finder: Finder, captures: Captures, passed_over: Iterable[str]
    ) -> None:
        self._pattern, self._finder, self._captures = pattern, finder, captures
        self._sheets: dict[str, list[Sheet]] = {}
        if ID not in pattern:
            self._share_out(passed_over)

    def sheet(self, sample: str, grid: str) -> Sheet:
        """The shapes of a `sample` on the modality `grid`."""
        sheets = self._sheets_of(sample)
        capture = self._captures[sample].get(grid)
        if len(sheets) > 1 and capture:
            own = [sheet for sheet in sheets if _likeness(sheet, capture)[0]]
            best = max((_likeness(sheet, capture) for sheet in own), default=None)
            sheets = [sheet for sheet in own if _likeness(sheet, capture) == best] or sheets
        if len(sheets) > 1:
            raise FusionError(f"It is labelled in both {sheets[0]} and {sheets[1]}. Keep one.")
        if sheets[0].size or not capture:
            return sheets[0]
        return replace(sheets[0], size=_size(capture))

    def grid(self, frame: str) -> str:
        """The modality whose size, and then whose name, the shapes refer to, or else `frame`."""
        for sample, captures in self._captures.items():
            with suppress(FusionError):  # Reported when the sample is read.
                sheets = self._sheets_of(sample) if len(captures) > 1 else []
                ranks = {
                    name: (sheet.size == _size(capture), *_likeness(sheet, capture), name == frame)
                    for sheet in sheets[:1] * (len(sheets) == 1)
                    for name, capture in captures.items()
                }
                best = max(ranks, key=ranks.__getitem__, default=frame)
                return best if ranks and any(ranks[best][:2]) else frame
        return frame

    def _sheets_of(self, sample: str) -> list[Sheet]:
        if sample not in self._sheets and ID in self._pattern:
            if not (path := self._finder.find(self._pattern, sample)).is_file():
                raise FusionError(f"{path} does not exist. {_IF_UNLABELLED}")
            self._sheets[sample] = read_drawings(path).sheets
        if not self._sheets.get(sample):
            raise FusionError(f"{self._pattern} has no picture of that name. {_IF_UNLABELLED}")
        return self._sheets[sample]

    def _share_out(self, passed_over: Iterable[str]) -> None:
        files: dict[str, Sequence[Location]] = dict.fromkeys(passed_over, ())
        for one, captures in self._captures.items():
            files[one] = [path for capture in captures.values() for path in capture.paths]
        names = Names(files)
        strays: list[str] = []
        for path in self._finder.find_all(self._pattern):
            file = read_drawings(path)
            is_alone = len(files) == len(file.sheets) == 1
            for sheet in file.sheets:
                sample = next(iter(files)) if is_alone else names.find(sheet.picture)
                if sample is None:
                    strays += [sheet.picture] * bool(sheet.shapes)
                    continue
                part = sheet.part if part_named(sheet.part) else part_named(path.stem) or ""
                self._sheets.setdefault(sample, []).append(replace(sheet, part=part))
        if strays:
            note(f"{self._pattern} also labels {some(strays)}, which the dataset does not have.")


def _size(capture: Capture) -> tuple[int, int] | None:
    with suppress(FusionError):  # Reported when the file is checked.
        return open_raster(capture.path, capture.reading).shape[:2]
    return None


def _likeness(sheet: Sheet, capture: Capture) -> tuple[bool, int]:
    """Whether the sheet names this very file, and how many of its folders."""
    written = PureWindowsPath(sheet.picture.casefold())
    path = PurePath(str(capture.path).casefold())
    return written.name == path.name, len({*written.parent.parts} & {*path.parts[-3:-1]})
