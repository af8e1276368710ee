"""A folder for each class, whose pictures each show one part."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fusion.io.annotations import SHARES, Annotation
from fusion.io.boxes import Boxes
from fusion.io.formats import read_raw
from fusion.io.locations import is_hidden
from fusion.io.raw import Reading
from fusion.store.dataset import PARTS, Dataset
from fusion.store.sources.grouping import GROUP, INDEPENDENT, LEAST_GROUPS, by_name
from fusion.store.sources.names import part_only, words_of
from fusion.store.sources.pictures import Picture, picture_dataset, pictures_in
from registry import FusionError

_ROLES = re.compile(
    r"(jpe?g|png|tiff?|image|img|imagery|photo|picture|frame|rgb|colou?r|cube|hsi|hyperspectral|"
    r"multispectral|spectral|[sl]wir|v?nir|ir|infrared|thermal|visible|depth|lidar|sar|radar|"
    r"optical|ann|annot|annotation|annotated|label|labell?ed|mask|gt|ground|truth|groundtruth|seg|"
    r"segmentation|semantic|instance|class|object|visuali[sz]ation|preview|overlay|input|target|"
    r"output|raw|original|before|after|fine|coarse|left|bit|dir|map|data|train|val|test)s?"
)
"""A folder that is named with these words alone holds a kind of file, and not a class."""
_COUNTERS = {"", "crop", "part", "img", "image", "obj", "patch", "box", "n", "no", "p", "k", "aug"}
_NOT_BOARDS = {"cam", "camera", "view", "light", "angle", "frame", "crop", "img", "image", "part"}
_SAMPLED = 5


def read_class_folders(root: Path, is_grouped: bool) -> Dataset | None:
    """CLASS/PICTURE or CLASS/BOARD/PICTURE, with a split's parts above or below the classes.

    Args:
        root: The dataset's folder.
        is_grouped: Whether the user has said how to group the pictures.
    """
    folders = _class_folders(root)
    classes = sorted({name for _, name, _ in folders})
    if len(classes) < 2 or any(_is_role(name) or part_only(name) for name in classes):
        return None
    found = [(path, *folder) for folder in folders for path in pictures_in(folder[0])]
    inner = {name for path, folder, *_ in found for name in path.relative_to(folder).parts[:-1]}
    if not found or any(map(_is_role, inner)):
        return None
    if not is_grouped and _are_pairs([(path, name) for path, _, name, _ in found]):
        return None

    pictures = []
    for path, _, name, part in found:
        whole = Boxes.from_rows([0, 0, 1, 1, classes.index(name)])
        pictures.append(Picture(path, part, partial(Annotation, str(path), whole, SHARES)))
    dataset = picture_dataset(str(root), root, classes, pictures)
    if is_grouped:
        return dataset

    if all(path.parent != folder for path, folder, *_ in found):
        groups = [path.relative_to(folder).parts[0] for path, folder, *_ in found]
    else:
        groups = _boards_by_name([(path.stem, name) for path, _, name, _ in found])
    if groups:
        pairs = zip(dataset.boards, groups, strict=True)
        return replace(dataset, boards=tuple(replace(one, group=group) for one, group in pairs))
    split = dataset.split_sets["default"]
    if split["train"] and split.keys() != set(PARTS):
        raise FusionError(
            f"{root} does not say which board each part is from, so a drawn split could test on "
            f"boards that it trains on. For names such as {found[0][0].name}, say where the board "
            f"is with a pattern: --group-by '{GROUP}_*' takes a17 from a17_3.png. Or arrange them "
            "as CLASS/BOARD/PICTURE. If no two pictures are of one board, add "
            f"--group-by {INDEPENDENT}."
        )
    return dataset


def _class_folders(root: Path) -> list[tuple[Path, str, str | None]]:
    """Each folder of pictures, with its class and its part."""
    tops = _folders(root) if root.is_dir() else []
    if all(part_only(top.name) for top in tops):
        return [(one, one.name, part_only(top.name)) for top in tops for one in _folders(top)]
    folders: list[tuple[Path, str, str | None]] = []
    for top in tops:
        inner = _folders(top)
        is_split = inner and all(part_only(one.name) for one in inner)
        is_split = is_split and not any(path.parent == top for path in pictures_in(top))
        folders += [(one, top.name, part_only(one.name)) for one in inner] if is_split else []
        folders += [] if is_split else [(top, top.name, None)]
    return folders


def _is_role(name: str) -> bool:
    words = words_of(name)
    return bool(words) and all(map(_ROLES.fullmatch, words))


def _are_pairs(pictures: Sequence[tuple[Path, str]]) -> bool:
    """Whether the folders hold other files of the same samples: labels, masks, a second camera."""
    by_class: dict[str, list[Path]] = {}
    for path, name in pictures:
        by_class.setdefault(name, []).append(path)
    sampled = {name: paths[:_SAMPLED] for name, paths in by_class.items()}
    beside = (".txt", ".json", ".xml", ".npy", ".hdr", ".mat")
    for paths in sampled.values():
        if all(any(path.with_suffix(suffix).exists() for suffix in beside) for path in paths):
            return True

    if len({len(paths) for paths in by_class.values()}) == len(by_class):
        return False
    looks = [[_look(path) for path in paths] for paths in sampled.values()]
    for first, second in ((a, b) for a in looks for b in looks if a is not b):
        sizes = [size for size, _ in first]
        if sizes != [size for size, _ in second]:
            continue
        is_mask = all(flat for _, flat in first) and not any(flat for _, flat in second)
        if is_mask or len(set(sizes)) > 2:
            return True
    return False


def _look(path: Path) -> tuple[tuple[int, ...], bool]:
    """A picture's size, and whether it has as few colours as a mask."""
    with suppress(FusionError):  # Reported when the file is checked.
        values = read_raw(path, Reading()).values
        sample = values[:: 1 + len(values) // 64, :: 1 + values.shape[1] // 64]
        return values.shape[:2], len(np.unique(sample.reshape(-1, values.shape[2]), axis=0)) <= 32
    return (), False


def _boards_by_name(pictures: Sequence[tuple[str, str]]) -> list[str]:
    """`a17_3` is from board a17, if such beginnings recur between classes and nothing else does."""
    stems = by_name([stem for stem, _ in pictures])
    fields = [re.split("[-_ ]+", stem) for stem in stems]
    classes = [name for _, name in pictures]

    def recurs(values: list[str]) -> bool:
        places = set(zip(values, classes, strict=True))
        return len(places) > len(set(values)) >= LEAST_GROUPS

    def letters(values: list[str]) -> set[str]:
        return {re.sub(r"\d", "", value).lower() for value in values}

    first, *others = ([*column] for column in zip(*fields, strict=False))
    is_counter = len(set(zip(first, classes, strict=True))) == len(pictures)
    if not recurs(first) or is_counter or letters(first) <= _NOT_BOARDS:
        return []
    counters = _COUNTERS | letters(classes)
    is_rivalled = any(recurs(column) and not letters(column) <= counters for column in others)
    return [] if is_rivalled else first


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.iterdir() if path.is_dir() and not is_hidden(path.name))
