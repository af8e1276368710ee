"""The splits of a dataset.yaml: those that it lists, or else the one that its files state."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fusion.io.console import note
from fusion.io.locations import Location
from fusion.io.shapes import Sheet
from fusion.store.dataset import PARTS, Board, Split
from fusion.store.sources.names import Names, part_named, part_only
from fusion.store.sources.pictures import split_of
from fusion.store.sources.schema import DatasetFile
from fusion.store.sources.split_lists import LISTS, listed_in, stated_split


def listed_splits(
    file: DatasetFile, root: Location, names: Callable[[], Names]
) -> dict[str, Split]:
    """The splits in `file` by name. An entry such as `lists/train.txt` stands for its lines."""

    def ids(entries: Sequence[str]) -> tuple[str, ...]:
        found = []
        for entry in entries:
            is_list = entry.lower().endswith(LISTS)
            found += listed_in(root / entry.replace("\\", "/"), names()) if is_list else [entry]
        return tuple(dict.fromkeys(found))

    entries = ({"default": file.splits} if file.splits else {}) | file.split_sets
    return {
        name: {part: ids(own) for part in PARTS if (own := getattr(entry, part)) is not None}
        for name, entry in entries.items()
    }


def own_split(
    samples: Sequence[Board],
    sheets: Mapping[str, Sheet],
    root: Location,
    names: Callable[[], Names],
) -> Split:
    """The split of lists beside the files, or of the names of their folders. Empty if none.

    Args:
        samples: The labelled samples.
        sheets: The shapes of those that are drawn, which may say their part.
        root: The dataset's folder.
        names: Gives all the samples on disk.
    """
    if not isinstance(root, Path) or len(samples) < 2 or not _folders(samples[0], root):
        return {}
    if split := stated_split([root], names, [sample.id for sample in samples], "Segmentation"):
        return split

    claims = [(one.id, _part(one, sheets.get(one.id), root)) for one in samples]
    if not any(part for _, part in claims):
        by_id = [(one.id, part_named(one.id)) for one in samples]
        claims = by_id if all(part for _, part in by_id) else claims
    parts = {part for _, part in claims}
    if len(parts) < 2 or not parts & {"val", "test"}:
        return {}
    note("The split is the one that the files' names, folders or labels state.")
    return split_of(claims)


def _part(sample: Board, sheet: Sheet | None, root: Path) -> str | None:
    in_folders = next(filter(None, map(part_only, _folders(sample, root))), None)
    return part_named(sheet.part if sheet else "") or in_folders


def _folders(sample: Board, root: Path) -> list[str]:
    """Those from `root` down to the sample's files. None if the files lie elsewhere."""
    paths = [capture.path for capture in sample.captures.values()]
    inside = [path for path in paths if isinstance(path, Path) and path.is_relative_to(root)]
    return [name for path in inside for name in (".", *path.relative_to(root).parts[:-1])]
