"""What YOLO, VOC and COCO datasets share: each board is one picture with boxes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fusion.io.annotations import Annotation
from fusion.io.formats import PICTURES
from fusion.io.labels import Coding
from fusion.io.locations import is_hidden
from fusion.io.raw import Reading
from fusion.store.dataset import Board, Camera, Capture, Dataset, Drawing, Split
from registry import UNLABELLED, FusionError

MODALITY = "rgb"
SUFFIXES = (*PICTURES, ".tif", ".tiff")

_PART_NAMES = {"train": "train(ing|val)?", "val": "val(id|idation)?", "test": "test(ing)?"}
_COPY = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.\w+$", re.IGNORECASE)
_SIDE = re.compile(r"[-_ .](top|bottom|front|back)[-_ ]?\d*$", re.IGNORECASE)


@dataclass(frozen=True)
class Picture:
    path: Path
    part: str | None
    """None where the dataset has no splits."""
    read: Callable[[], Annotation]


def pictures_in(folder: Path) -> list[Path]:
    """At any depth."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(map(is_hidden, path.relative_to(folder).parts))
    )


def part_named(*names: str) -> str | None:
    """The part that the first telling name stands for, as in `instances_val2017` or `valid`."""
    for name in names:
        words = re.findall("[a-z]+", name.lower())
        for part, pattern in _PART_NAMES.items():
            if any(re.fullmatch(pattern, word) for word in words):
                return part
    return None


def picture_dataset(
    name: str, classes: Sequence[str], pictures: Sequence[Picture], problems: Sequence[str] = ()
) -> Dataset:
    if not pictures:
        raise FusionError("\n".join([f"{name} has no pictures.", *problems[:20]]))
    if not 0 < len(classes) <= UNLABELLED:
        raise FusionError(f"{name} has {len(classes)} classes. It needs 1 to {UNLABELLED}.")
    if repeated := [label for label, count in Counter(classes).items() if count > 1]:
        raise FusionError(f"{name} has two classes named {repeated[0]!r}. Rename one.")

    ids = _ids({picture.path for picture in pictures})
    boards = {
        picture.path: Board(
            id=ids[picture.path],
            group=_SIDE.sub("", _COPY.sub("", ids[picture.path])),
            captures={MODALITY: Capture(picture.path, Reading())},
            boxes=Drawing(MODALITY, picture.read),
        )
        for picture in pictures
    }
    parts: dict[str, dict[str, None]] = {}
    for picture in pictures:
        parts.setdefault(picture.part or "train", {})[ids[picture.path]] = None
    split = {part: tuple(members) for part, members in parts.items()}
    return box_dataset(name, classes, {MODALITY: Camera()}, [*boards.values()], split, problems)


def box_dataset(
    name: str,
    classes: Sequence[str],
    cameras: dict[str, Camera],
    boards: Sequence[Board],
    split: Split,
    problems: Sequence[str],
) -> Dataset:
    """The first camera is the frame, and the boxes are drawn on it."""
    frame = next(iter(cameras))
    return Dataset(
        name=name,
        classes=tuple(classes),
        coding=Coding({}, {}),
        frame=frame,
        cameras=cameras,
        boards=tuple(boards),
        label_sets={"default": (frame,)},
        split_sets={"default": {"train": ()} | split},
        problems=tuple(problems),
    )


def _ids(paths: set[Path]) -> dict[Path, str]:
    """A file's stem or, where that is not its alone, what sets its path apart from the others'."""
    stems = Counter(path.stem for path in paths)
    common = set.intersection(*({*path.parent.parts} for path in paths))
    ids = {
        path: "/".join([*(part for part in path.parent.parts if part not in common), path.stem])
        if stems[path.stem] > 1
        else path.stem
        for path in paths
    }
    uses = Counter(ids.values())
    return {path: name if uses[name] == 1 else str(path) for path, name in ids.items()}
