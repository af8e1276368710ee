"""PCB-Vision (Arbash et al., 2024), from its folder or straight from its zip."""

from fusion.io.console import note
from fusion.io.locations import Location, entries
from fusion.store.sources.patterns import Finder
from registry import FusionError

BOARDS = 53
SIMULATED_MARK = "SIMULATED.txt"

_PHOTOS = "RGB/{id}.jpg"
_CUBES = "HSI/pcb{id}"
_BOARD_MASKS = "HSI/PCB_Masks/{id}.jpg"
_LABELS = {
    "general": {"hsi": "HSI/General_mask*/{id}.hdr", "rgb": "RGB/General/{id}.png"},
    "monoseg": {"hsi": "HSI/Monoseg_mask*/mono{id}.hdr", "rgb": "RGB/Monoseg/{id}.png"},
}
_SPLITS = {
    "hsi": {
        "train": "1 3 8 11 17 22 23 24 25 32 34 44 45 47 49 50 52 53",
        "val": "18 37 42",
        "test": "2 5 6 7 9 10 12 13 14 15 16 19 20 21 26 27 28 29 30 31 33 36 38 39 40 41 43 46 "
        "48 51",
    },
    "rgb": {
        "train": "2 4 5 6 7 8 9 10 13 15 16 17 18 21 22 23 25 28 29 31 32 33 34 35 39 40 41 43 46 "
        "47 50 52 53",
        "val": "3 11 19 20 26 30 36 42 51",
        "test": "1 12 14 24 27 37 38 44 45 48 49",
    },
}


def find_root(folder: Location, depth: int = 2) -> Location | None:
    """The folder that holds RGB and HSI, which unpacking may have put a level or two down."""
    if (folder / "RGB").is_dir() and any(e.is_dir() for e in entries(folder / "HSI", "PCB")):
        return folder
    inside = (find_root(entry, depth - 1) for entry in entries(folder) if depth and entry.is_dir())
    return next((root for root in inside if root is not None), None)


def description(root: Location, name: str) -> dict[str, object]:
    """The dataset.yaml that the archive would have."""
    patterns = [pattern for grids in _LABELS.values() for pattern in grids.values()]
    finder = Finder(root, [_PHOTOS, _CUBES, _BOARD_MASKS, *patterns])
    ids = [board for board in finder.ids(_PHOTOS) | finder.ids(_CUBES) if board.isdecimal()]
    if not ids:
        raise FusionError(f"{name} has PCB-Vision's folders, but no board in them.")
    if len(ids) < BOARDS:
        note(f"{name} holds {len(ids)} of PCB-Vision's {BOARDS} boards. The splits keep those.")

    return {
        "classes": ["others", "ic", "capacitor", "connector"],
        "modalities": {
            "rgb": _PHOTOS,
            "hsi": {"path": _CUBES, "clip": [0, 1], "drop_bands": ["0-9"]},
        },
        "ids": ids,
        "label_sets": {
            label_set: {grid: pattern for grid, pattern in grids.items() if finder.ids(pattern)}
            for label_set, grids in _LABELS.items()
        },
        "board_masks": _BOARD_MASKS if finder.ids(_BOARD_MASKS) else None,
        "split_sets": {
            split: {part: [b for b in boards.split() if b in ids] for part, boards in parts.items()}
            for split, parts in _SPLITS.items()
        },
        "simulated": (root / SIMULATED_MARK).is_file(),
    }
