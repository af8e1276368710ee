"""Pascal VOC's segmentation folders, as the devkit, CVAT, LabelMe and Roboflow write them."""

import re
from pathlib import Path

import numpy as np

from fusion.io.console import note
from fusion.io.labels import Coding, Colour, open_mask
from fusion.io.shapes import IGNORED
from fusion.io.text import read_lines
from fusion.store.dataset import Dataset
from fusion.store.sources.names import part_named
from fusion.store.sources.photos import Photos
from fusion.store.sources.pictures import Picture, picture_dataset, pictures_in
from registry import UNLABELLED, FusionError

_FOLDERS = ("SegmentationClass", "SegmentationClassPNG")
_CLASS_LISTS = ("labelmap.txt", "class_names.txt", "labels.txt", "classes.txt")
_WITH_COLOUR = re.compile(r"(.+?):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?")


def mask_folders(source: Path) -> list[Path]:
    """The folders of masks in `source`, or `source` itself if it is one."""
    if source.name in _FOLDERS:
        return [source]
    found = (source.glob("*/" * depth + name) for depth in range(3) for name in _FOLDERS)
    with_masks = (folder for folders in found for folder in sorted(folders) if pictures_in(folder))
    return list({folder.parent: folder for folder in with_masks}.values())


def read_voc_masks(source: Path) -> Dataset | None:
    """The dataset in `source`, which holds JPEGImages and SegmentationClass, or is the latter."""
    if not (folders := mask_folders(source)):
        return None
    root = source.parent if source.name in _FOLDERS else source
    photos = Photos(root)
    pictures, problems = [], []
    for folder in folders:
        for mask in pictures_in(folder):
            part = part_named(*mask.relative_to(root).parts[:-1])
            try:
                photo = photos.find(mask, str(mask.relative_to(folder).parent / "_"), part, True)
            except FusionError as error:
                problems.append(str(error))
                continue
            if any(name.startswith("Segmentation") for name in photo.relative_to(root).parts[:-1]):
                problems.append(f"{mask} has no photo. Export the dataset with its pictures.")
            else:
                pictures.append(Picture(photo, part, mask=mask))
    photos.note_the_rest()

    listed = listed_classes(folders[0].parent) or listed_classes(root)
    classes = list(listed) or _numbered([mask for one in folders for mask in pictures_in(one)])
    values = {label: label for label in range(len(classes))} | {UNLABELLED: UNLABELLED}
    colours = {_voc_colour(value): label for value, label in values.items()}
    if listed and all(listed.values()):
        stated = {colour: label for label, colour in enumerate(listed.values()) if colour}
        colours = {_voc_colour(UNLABELLED): UNLABELLED} | stated
    return picture_dataset(str(source), root, classes, pictures, problems, Coding(values, colours))


def listed_classes(folder: Path) -> dict[str, Colour | None]:
    """The classes of a list in `folder`, with their colours if it is CVAT's labelmap.txt."""
    file = next((folder / name for name in _CLASS_LISTS if (folder / name).is_file()), None)
    classes: dict[str, Colour | None] = {}
    for line in read_lines(file) if file else ():
        if match := _WITH_COLOUR.fullmatch(line):
            classes[match[1]] = (int(match[2]), int(match[3]), int(match[4]))
        elif line and not line.startswith("#") and line != IGNORED:
            classes[line] = None
    return classes


def _numbered(masks: list[Path]) -> list[str]:
    """VOC's own folders do not name their classes."""
    highest = 1
    for path in masks:
        raw = open_mask(path)
        values = raw.values if raw.palette_indices is None else raw.palette_indices
        if values.shape[2:] == (3,) and (values != values[..., :1]).any():
            highest = UNLABELLED
        highest = max(highest, int(np.max(values, where=values != UNLABELLED, initial=0)))
        if highest > 100 or raw.is_lossy:
            raise FusionError(
                f"{path} does not hold class numbers, and no labelmap.txt says what it means. "
                "Write a dataset.yaml with each class's value or colour under `classes`."
            )
    note(f"The classes are named by number. To name them, list them in {_CLASS_LISTS[1]}.")
    return ["background", *(f"class_{value}" for value in range(1, highest + 1))]


def _voc_colour(value: int) -> Colour:
    """VOC deals a value's bits to red, green and blue in turn, from the brightest bit down."""
    red, green, blue = (
        sum((value >> (3 * place + channel) & 1) << (7 - place) for place in range(3))
        for channel in range(3)
    )
    return red, green, blue
