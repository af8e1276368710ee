"""What the layouts share in which each sample is one picture."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fusion.io.annotations import Annotation
from fusion.io.formats import PICTURES
from fusion.io.labels import Coding, LabelSource
from fusion.io.locations import is_hidden
from fusion.io.raw import Reading
from fusion.store.dataset import Board, Camera, Capture, Dataset, Drawing, Split
from fusion.store.sources.names import Names
from fusion.store.sources.split_lists import stated_split
from registry import UNLABELLED, FusionError

MODALITY = "rgb"
SUFFIXES = (*PICTURES, ".tif", ".tiff")


@dataclass(frozen=True)
class Picture:
    """A photo with its `boxes` or its `mask`. Without a `part`, it is for training unless drawn."""

    path: Path
    part: str | None
    boxes: Callable[[], Annotation] | None = None
    mask: LabelSource | None = None


def pictures_in(folder: Path) -> list[Path]:
    """The pictures in `folder`, at any depth."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(map(is_hidden, path.relative_to(folder).parts))
    )


def picture_dataset(
    name: str,
    root: Path,
    classes: Sequence[str],
    pictures: Sequence[Picture],
    problems: Sequence[str] = (),
    coding: Coding | None = None,
) -> Dataset:
    """A dataset of photos, split by their parts or else by the lists under `root`.

    Args:
        name: For messages.
        root: The dataset's folder.
        classes: Their names.
        pictures: A photo may occur once for each part that claims it.
        problems: What the layout's reader found wrong.
        coding: How to read the masks, if the pictures have masks.
    """
    if not pictures:
        raise FusionError("\n".join([f"{name} has no pictures.", *problems[:20]]))
    if not 0 < len(classes) <= UNLABELLED:
        raise FusionError(f"{name} has {len(classes)} classes. It needs 1 to {UNLABELLED}.")
    if repeated := [label for label, count in Counter(classes).items() if count > 1]:
        raise FusionError(f"{name} has two classes named {repeated[0]!r}. Rename one.")

    ids = _ids(list(dict.fromkeys(picture.path for picture in pictures)))
    boards = {picture.path: _board(ids[picture.path], picture) for picture in pictures}
    split = split_of([(ids[picture.path], picture.part) for picture in pictures])
    if split.keys() == {"train"}:
        folders = {path.parent for path in ids}
        above = {up for one in folders for up in (one, *one.parents) if up.is_relative_to(root)}
        files = {sample: [path] for path, sample in ids.items()}
        kind = "Segmentation" if coding else "Main"
        split = stated_split({root, *above}, lambda: Names(files), list(files), kind) or split
    dataset = box_dataset(name, classes, {MODALITY: Camera()}, [*boards.values()], split, problems)
    return replace(dataset, coding=coding) if coding else dataset


def split_of(claims: Sequence[tuple[str, str | None]]) -> Split:
    """From `claims` of a sample and its part. What no single part claims is for training."""
    parts: dict[str, dict[str, None]] = {"train": {}}
    for sample, part in claims:
        if part in ("train", "val", "test"):
            parts.setdefault(part, {})[sample] = None
    held_out = {*parts.get("val", ()), *parts.get("test", ())}
    in_order = dict.fromkeys(sample for sample, _ in claims)
    train = [sample for sample in in_order if sample in parts["train"] or sample not in held_out]
    return {part: tuple(members) for part, members in parts.items()} | {"train": tuple(train)}


def box_dataset(
    name: str,
    classes: Sequence[str],
    cameras: dict[str, Camera],
    boards: Sequence[Board],
    split: Split,
    problems: Sequence[str],
) -> Dataset:
    """A dataset whose first camera is the frame, on which the labels are drawn."""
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


def _board(sample: str, picture: Picture) -> Board:
    return Board(
        id=sample,
        group=sample,
        captures={MODALITY: Capture(picture.path, Reading())},
        labels={("default", MODALITY): picture.mask} if picture.mask else {},
        boxes=Drawing(MODALITY, picture.boxes) if picture.boxes else None,
    )


def _ids(paths: list[Path]) -> dict[Path, str]:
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
