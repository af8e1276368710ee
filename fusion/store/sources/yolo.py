"""YOLO datasets, as Ultralytics, Roboflow, CVAT and Label Studio export them."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from fusion.io.annotations import Annotation, read_yolo
from fusion.io.boxes import Boxes
from fusion.io.console import note
from fusion.io.locations import is_hidden
from fusion.io.text import read_lines
from fusion.store.dataset import Dataset, some
from fusion.store.sources.names import part_named, part_only
from fusion.store.sources.photos import is_derived
from fusion.store.sources.pictures import SUFFIXES, Picture, picture_dataset, pictures_in
from registry import FusionError

_CLASS_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")


def is_yolo(description: Mapping[str, Any]) -> bool:
    """Whether a YAML file's `description` is a data.yaml, and not a dataset.yaml."""
    return "names" in description and "modalities" not in description


def from_description(description: Mapping[str, Any], file: Path) -> Dataset:
    """The dataset of the data.yaml `file`, whose keys are in `description`."""
    root, home = file.resolve().parent, str(description.get("path") or "")
    parts: dict[str | None, list[Path]] = {}
    problems: list[str] = []
    absent = {}
    for key, given in description.items():
        part = part_only(key)
        for entry in (given if isinstance(given, list) else [given]) if part and given else ():
            if place := _found(str(entry), home, root):
                parts.setdefault(part, []).extend(_listed(place, home, root, problems))
            else:
                absent[part] = f"{file}: `{key}` is {entry}, which is not in or near {root}."

    for part, other in (("test", "train"), ("val", "train"), ("val", "test")):
        if parts.get(part) and set(parts[part]) == set(parts.get(other, ())):
            note(f"{file}: {part} repeats {other}, so it is drawn from the training pictures.")
            del parts[part]
    unlisted = _add_unlisted(parts, root)
    for part in absent.keys() - parts.keys():
        if part == "train" or unlisted:
            problems.append(f"{absent[part]} Correct the path.")
        else:  # Roboflow names all three parts, even those that the export lacks.
            note(f"{absent[part]} So {part} is drawn from the training pictures.")
    problems += [absent[part] for part in absent.keys() & parts.keys() if part == "train"]
    if unlisted:
        note(f"{file} puts these labelled pictures in no part, so they are left out: {unlisted}.")
    classes, has_keypoints = _names(description, file), "kpt_shape" in description
    return _dataset(str(file), root, classes, parts, problems, has_keypoints)


def from_class_list(folder: Path) -> Dataset | None:
    """A `folder` with a plain list of classes, split by its folders' names or its lists."""
    lists = [folder / name for name in _CLASS_LISTS if (folder / name).is_file()]
    root = folder.resolve()
    pictures = pictures_in(root) if lists else []
    files = {path: _label_file(path) for path in pictures}
    if not any(files.values()):
        return None
    # Previews and masks have no label file, but would pass for pictures without objects.
    homes = {path.parent for path, file in files.items() if file}
    parts: dict[str | None, list[Path]] = {}
    for path in pictures:
        if path.parent in homes or not is_derived(path, root):
            parts.setdefault(part_named(*path.relative_to(root).parts[:-1]), []).append(path)
    classes = [line for line in read_lines(lists[0]) if line]
    return _dataset(str(folder), root, classes, parts, [])


def _add_unlisted(parts: dict[str | None, list[Path]], root: Path) -> str:
    """Take a held-out part that data.yaml omits from its folder, and name what else it omits."""
    listed, stated = {path for paths in parts.values() for path in paths}, set(parts)
    left = []
    for path in pictures_in(root):
        if path not in listed and _label_file(path):
            names = path.relative_to(root).parts[:-1]
            part = next(filter(None, map(part_only, names[:2])), None)
            if part in ("val", "test") and part not in stated:
                parts.setdefault(part, []).append(path)
            else:
                left.append(path.relative_to(root))
    return some(left, 3)


def _dataset(
    name: str,
    root: Path,
    classes: list[str],
    parts: Mapping[str | None, list[Path]],
    problems: list[str],
    has_keypoints: bool = False,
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
            Picture(path, part, partial(_read, file, len(classes), has_keypoints))
            for path, file in zip(paths, files, strict=True)
        ]
    _note_orphans([picture.path for picture in pictures])
    return picture_dataset(name, root, classes, pictures, problems)


def _note_orphans(pictures: list[Path]) -> None:
    """Say which files under `labels` have no picture, as when that is in a format we lack."""
    by_folder = {path.parent: path for path in pictures}
    for folder, picture in by_folder.items():
        stems = {path.stem for path in folder.iterdir() if path.suffix.lower() in SUFFIXES}
        files = (file for one in _mirrored(picture) for file in sorted(one.parent.glob("*.txt")))
        strays = (file for file in files if file.stem not in stems and file.stem != "classes")
        if orphans := [file.name for file in strays if not is_hidden(file.name)]:
            note(f"Left out, since {folder} has no picture for them: {some(orphans)}.")


def _read(file: Path | None, classes: int, has_keypoints: bool) -> Annotation:
    return read_yolo(file, classes, has_keypoints) if file else Annotation("", Boxes.from_rows([]))


def _label_file(picture: Path) -> Path | None:
    places = [*_mirrored(picture), picture.with_suffix(".txt")]
    files = (place.with_suffix(suffix) for place in places for suffix in (".txt", ".TXT"))
    return next((file for file in files if file.is_file()), None)


def _mirrored(picture: Path) -> list[Path]:
    """Where its label file is under `labels`, if it lies under `images`."""
    for folder in picture.parents:
        if folder.name.lower() in ("images", "jpegimages"):
            names = ("labels", "Labels") if folder.name[0].isupper() else ("labels",)
            inside = picture.relative_to(folder).with_suffix(".txt")
            return [folder.with_name(name) / inside for name in names]
    return []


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
    places = [*tails[:-1], Path(os.path.normpath(root / written)), *tails[-1:]]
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
