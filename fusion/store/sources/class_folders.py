"""A folder for each class, whose pictures each show one part."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import permutations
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
from fusion.store.sources.pictures import SUFFIXES, Picture, picture_dataset, pictures_in
from registry import FusionError

_KINDS = re.compile(
    r"(image|img|imagery|photo|picture|rgb|cube|hsi|(hyper|multi)spectral|[sl]wir|v?nir|infrared|"
    r"thermal|visible|depth|lidar|sar|radar|optical|ann|annotation|label|mask|gt|(ground)?truth|"
    r"seg|segmentation|visuali[sz]ation|preview|overlay)s?"
)
"""Words for a kind of file. A folder that is named with them and `_QUALIFIERS` is no class."""
_QUALIFIERS = re.compile(
    r"(jpe?g|png|tiff?|colou?r|ir|ground|semantic|instance|class|object|input|target|output|raw|"
    r"original|before|after|fine|coarse|dir|map|data|train|val|test)s?"
)
_COUNTERS = {"", "crop", "part", "img", "image", "obj", "patch", "box", "n", "no", "p", "k", "aug"}
_NOT_BOARDS = {"cam", "camera", "view", "light", "angle", "frame", "crop", "img", "image", "part"}
_SAMPLED = 5


def read_class_folders(root: Path, is_grouped: bool) -> Dataset | None:
    """CLASS/PICTURE or CLASS/BOARD/PICTURE, with a split's parts above or below the classes.

    Args:
        root: The dataset's folder.
        is_grouped: Whether the user has said how to group the pictures, and so that these are
            classes, whatever they look like.
    """
    folders = _class_folders(root)
    classes = sorted({name for _, name, _ in folders})
    if len(classes) < 2 or any(map(part_only, classes)):
        return None
    found = [(path, *folder) for folder in folders for path in pictures_in(folder[0])]
    inner = {name for path, folder, *_ in found for name in path.relative_to(folder).parts[:-1]}
    if not found:
        return None
    is_named_for_files = any(map(_is_kind, [*classes, *inner])) or all(
        map(_QUALIFIERS.fullmatch, classes)
    )
    if not is_grouped and (is_named_for_files or _are_pairs([(p, n) for p, _, n, _ in found])):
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
        if inner and all(part_only(one.name) for one in inner) and not _has_pictures(top):
            folders += [(one, top.name, part_only(one.name)) for one in inner]
        else:
            folders.append((top, top.name, None))
    return folders


def _is_kind(name: str) -> bool:
    """`label_1` may be a class, and `IMG_17` a board."""
    others = [word for word in words_of(name) if not _QUALIFIERS.fullmatch(word)]
    return bool(others) and all(map(_KINDS.fullmatch, others)) and not re.search(r"\d", name)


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

    look = cache(_look)
    for first, second in permutations(sampled.values(), 2):
        pairs = list(zip(first, second, strict=False))
        if any(re.findall(r"\d+", a.stem) != re.findall(r"\d+", b.stem) for a, b in pairs):
            continue
        if any(look(a)[0] != look(b)[0] for a, b in pairs):
            continue
        is_mask = all(look(a)[1] and not look(b)[1] for a, b in pairs)
        if is_mask or len({look(a)[0] for a, b in pairs if a.stem == b.stem}) > 2:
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


def _has_pictures(folder: Path) -> bool:
    return any(path.suffix.lower() in SUFFIXES for path in folder.iterdir())


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.iterdir() if path.is_dir() and not is_hidden(path.name))
