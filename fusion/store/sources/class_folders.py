"""A folder for each class, whose pictures each show one part."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from fusion.io.annotations import SHARES, Annotation
from fusion.io.boxes import Boxes
from fusion.io.console import note
from fusion.io.locations import is_hidden
from fusion.store.dataset import Dataset
from fusion.store.sources.pictures import Picture, picture_dataset, pictures_in

LEAST_BOARDS = 3
PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
PARTS |= dict.fromkeys(("val", "valid", "validation"), "val")
NOT_CLASSES = {"annotation", "cube", "gt", "hsi", "image", "img", "label", "mask", "photo", "rgb"}
"""Folders of such names belong to a dataset that needs a dataset.yaml."""


def read_class_folders(root: Path) -> Dataset | None:
    """ROOT/CLASS/... or ROOT/PART/CLASS/.... A folder inside a class's names the part's board."""
    tops = _folders(root) if root.is_dir() else []
    if tops and all(top.name.lower() in PARTS for top in tops):
        folders = [(folder, PARTS[top.name.lower()]) for top in tops for folder in _folders(top)]
    else:
        folders = [(folder, None) for folder in tops]  # type: ignore[misc]
    classes = sorted({folder.name for folder, _ in folders})
    if len(classes) < 2 or any(name.lower().removesuffix("s") in NOT_CLASSES for name in classes):
        return None

    pictures, groups = [], {}
    for folder, part in folders:
        whole = Boxes.from_rows([0, 0, 1, 1, classes.index(folder.name)])
        for path in pictures_in(folder):
            pictures.append(Picture(path, part, partial(Annotation, str(path), whole, SHARES)))
            if path.parent != folder:
                groups[path] = path.relative_to(folder).parts[0]
    if not pictures:
        return None
    if not groups and pictures[0].part is None:
        groups = _boards_by_name([picture.path for picture in pictures])
    if not groups and pictures[0].part is None:
        note(
            f"{root} does not say which board each part is from, so parts of one board may fall on "
            "both sides of a split and flatter the scores. Arrange them as CLASS/BOARD/PICTURE."
        )

    dataset = picture_dataset(str(root), classes, pictures)
    boards = [
        replace(board, group=groups.get(picture.path, board.group))
        for picture, board in zip(pictures, dataset.boards, strict=True)
    ]
    return replace(dataset, boards=tuple(boards))


def _boards_by_name(paths: list[Path]) -> dict[Path, str]:
    """`a17_3.png` is taken to be from board a17, if names of that kind recur between classes."""
    boards = {path: re.split("[-_ ]", path.stem)[0] for path in paths}
    names, places = {*boards.values()}, {(name, path.parent) for path, name in boards.items()}
    is_telling = len(places) > len(names) >= LEAST_BOARDS and len(places) < len(paths)
    return boards if is_telling else {}


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.iterdir() if path.is_dir() and not is_hidden(path.name))
