"""YOLO datasets, as Ultralytics, Roboflow, CVAT and Label Studio export them."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from fusion.io.annotations import Annotation, read_yolo
from fusion.io.boxes import Boxes
from fusion.io.console import note
from fusion.io.text import read_lines
from fusion.store.dataset import Dataset
from fusion.store.sources.pictures import Picture, picture_dataset, pictures_in
from registry import FusionError

_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_CLASS_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")


def is_yolo(description: Mapping[str, Any]) -> bool:
    return "names" in description and "modalities" not in description


def from_description(description: Mapping[str, Any], file: Path) -> Dataset:
    """`description` holds the keys of data.yaml."""
    root, home = file.resolve().parent, str(description.get("path") or "")
    parts: dict[str | None, list[Path]] = {}
    problems: list[str] = []
    for key, given in description.items():
        part = _KEYS.get(key.lower())
        for entry in (given if isinstance(given, list) else [given]) if part and given else ():
            if place := _found(str(entry), home, root):
                parts.setdefault(part, []).extend(_listed(place, home, root, problems))
            elif part == "train":
                problems.append(f"{file}: `{key}` is {entry}, which is not in or near {root}.")
            else:  # Roboflow names all three parts, even those that the export lacks.
                note(f"{file}: there is no {entry}, so {part} is drawn from the training pictures.")

    for part, other in (("test", "val"), ("test", "train"), ("val", "train")):
        if part in parts and parts[part] == parts.get(other):
            note(f"{file}: {part} repeats {other}, so it is drawn from the training pictures.")
            del parts[part]
    return _dataset(str(file), _names(description, file), parts, problems)


def from_class_list(folder: Path) -> Dataset | None:
    """A folder with a plain list of classes and no splits."""
    lists = [folder / name for name in _CLASS_LISTS if (folder / name).is_file()]
    if not lists:
        return None
    classes = [line for line in read_lines(lists[0]) if line]
    return _dataset(str(folder), classes, {None: pictures_in(folder.resolve())}, [])


def _dataset(
    name: str, classes: list[str], parts: Mapping[str | None, list[Path]], problems: list[str]
) -> Dataset:
    pictures = []
    for part, paths in parts.items():
        files = [_label_file(path) for path in paths]
        if paths and not any(files):
            problems.append(
                f"No picture like {paths[0]} has a label file. It belongs beside the picture, or "
                "under `labels` in place of `images`, and ends in .txt."
            )
        elif bare := files.count(None):
            note(f"{bare} of {len(paths)} pictures have no label file, so they hold no objects.")
        pictures += [
            Picture(path, part, partial(_read, file, len(classes)))
            for path, file in zip(paths, files, strict=True)
        ]
    return picture_dataset(name, classes, pictures, problems)


def _read(file: Path | None, classes: int) -> Annotation:
    return read_yolo(file, classes) if file else Annotation("", Boxes.from_rows([]))


def _label_file(picture: Path) -> Path | None:
    beside = picture.with_suffix(".txt")
    mirrored = [
        folder.with_name("labels") / beside.relative_to(folder)
        for folder in beside.parents
        if folder.name.lower() == "images"
    ]
    return next((file for file in (*mirrored[:1], beside) if file.is_file()), None)


def _names(description: Mapping[str, Any], file: Path) -> list[str]:
    names = description["names"]
    if isinstance(names, dict) and {*names} == {*map(str, range(len(names)))}:
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise FusionError(f"{file}: `names` must list the classes, or number them from 0.")
    if str(description.get("nc") or len(names)) != str(len(names)):
        raise FusionError(f"{file}: `nc` is {description['nc']}, but there are {len(names)} names.")
    return names


def _found(entry: str, home: str, root: Path) -> Path | None:
    """Exports name paths of the machine that made them, so the longest tail under `root` wins."""
    written = PurePosixPath(home.replace("\\", "/"), entry.replace("\\", "/"))
    parts = [part for part in written.parts if part not in ("/", "..")]
    tails = [root.joinpath(*parts[start:]) for start in range(len(parts))]
    # A last name alone, such as `images`, could be any part's, so the path as written goes first.
    places = [*tails[:-1], root / written, *tails[-1:]]
    return next((place for place in places if place.exists()), None)


def _listed(place: Path, home: str, root: Path, problems: list[str]) -> Iterator[Path]:
    if place.is_dir():
        yield from pictures_in(place)
        return
    for line in filter(None, read_lines(place)):
        if picture := _found(line, "", place.parent) or _found(line, home, root):
            yield picture
        else:
            problems.append(f"{place} lists {line}, which is not in or near {root}.")
