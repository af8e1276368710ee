"""COCO's JSON file of many pictures."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from fusion.io.locations import Location, stamp_of
from fusion.io.shapes import Shape, Sheet, from_runs, rectangle
from registry import FusionError

Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]
_CONFIG = ConfigDict(coerce_numbers_to_str=True)


@dataclass(slots=True, config=_CONFIG)
class _Image:
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None
    split: str | None = None
    subset: str | None = None


@dataclass(slots=True, config=_CONFIG)
class _Object:
    image_id: str
    category_id: str
    bbox: tuple[Coordinate, Coordinate, Coordinate, Coordinate] | tuple[()] | None = None
    segmentation: Any = None
    keypoints: list[Coordinate] | None = None
    iscrowd: bool | None = None
    attributes: Any = None


@dataclass(slots=True, config=_CONFIG)
class _Category:
    id: str
    name: str
    supercategory: str | None = None


class _File(BaseModel):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


class _Runs(BaseModel):
    size: tuple[int, int]
    counts: list[Annotated[int, Field(ge=0, le=10**10)]] | str


_ANGLE = TypeAdapter(Coordinate)


def compact(entry: dict[str, Any]) -> dict[str, Any]:
    """For `json.loads`: polygons become arrays at once, which take a quarter of the memory."""
    outlines = entry.get("segmentation")
    if outlines and isinstance(outlines, list):
        outlines = outlines if isinstance(outlines[0], list) else [outlines]
        entry["segmentation"] = [np.array(one, float).reshape(-1, 2) for one in outlines if one]
    return entry


def has_shapes(content: dict[str, Any]) -> bool:
    """False for COCO's files of captions, of tags and of unlabelled pictures."""
    objects = content.get("annotations")
    if not isinstance(objects, list) or not objects:
        return objects is not None
    keys = {"bbox", "segmentation", "keypoints"}
    return any(not isinstance(one, dict) or keys & one.keys() for one in objects)


def coco_sheets(content: object, path: Location) -> tuple[list[str], list[Sheet]]:
    """The classes, and the shapes of each picture.

    Args:
        content: The JSON, parsed with `compact`.
        path: The file that it is from.
    """
    try:
        file = _File.model_validate(content)
        shapes = _shapes_by_image(file, path)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:3]))
        raise FusionError(f"{path} is not a whole COCO file: {where} {first['msg']}.") from None

    stamp, sheets = stamp_of(path), []
    for image in file.images:
        size = (image.height, image.width) if image.height and image.width else None
        source, own = f"{path} ({image.file_name})", shapes[image.id]
        part = image.split or image.subset or ""
        sheets.append(Sheet(source, stamp, image.file_name, size, own, part, is_stacked=False))
    return _classes(file), sheets


def _classes(file: _File) -> list[str]:
    """Roboflow adds a parent that nothing is labelled with."""
    used = {one.category_id for one in file.annotations}
    parents = {one.supercategory for one in file.categories if one.supercategory != one.name}
    in_order = sorted(file.categories, key=lambda one: one.id.zfill(20))
    return [one.name for one in in_order if one.id in used or one.name not in parents]


def _shapes_by_image(file: _File, path: Location) -> dict[str, list[Shape]]:
    names = {one.id: one.name for one in file.categories}
    shapes: dict[str, list[Shape]] = {image.id: [] for image in file.images}
    if len(shapes) < len(file.images):
        raise FusionError(f"{path} gives two images one id, so their labels cannot be told apart.")
    is_from_cvat = path.stem.endswith("_default")
    for one in file.annotations:
        if one.image_id not in shapes:
            raise FusionError(f"{path} has a box on image {one.image_id}, which it does not list.")
        if one.category_id not in names:
            raise FusionError(f"{path} uses category {one.category_id}, which it does not list.")
        shapes[one.image_id].append(_shape(one, names[one.category_id], path, is_from_cvat))
    return shapes


def _shape(one: _Object, label: str, path: Location, is_from_cvat: bool) -> Shape:
    attributes = one.attributes if isinstance(one.attributes, dict) else {}
    bounds = None
    if one.bbox:
        x, y, width, height = one.bbox
        bounds = (x, y, x + width, y + height)

    is_crowd = bool(one.iscrowd)
    if one.segmentation and isinstance(one.segmentation, dict):
        # CVAT marks every brush mask as a crowd.
        is_crowd &= not (is_from_cvat or "occluded" in attributes)
        pixels = partial(_brush, _Runs.model_validate(one.segmentation), str(path))
        return Shape(label, "brush", [np.zeros((1, 2))], pixels, bounds, is_crowd)
    if one.segmentation and isinstance(one.segmentation, list):
        return Shape(label, "polygon", one.segmentation, None, bounds, is_crowd)
    if joints := _visible(one.keypoints or ()):
        return Shape(label, "points", [np.array(joints)], None, bounds, is_crowd)
    if bounds is None:
        raise FusionError(f"{path} has an object on image {one.image_id} with no bbox or outline.")
    if degrees := _ANGLE.validate_python(attributes.get("rotation") or 0):
        return Shape(label, "box", [rectangle(bounds, degrees)], is_crowd=is_crowd)
    return Shape(label, "box", (), None, bounds, is_crowd)


def _visible(keypoints: Sequence[float]) -> list[tuple[float, float]]:
    triples = zip(keypoints[::3], keypoints[1::3], keypoints[2::3], strict=False)
    return [(x, y) for x, y, is_placed in triples if is_placed]


def _brush(runs: _Runs, source: str) -> np.ndarray:
    counts = _unpacked(runs.counts) if isinstance(runs.counts, str) else runs.counts
    return from_runs(counts, runs.size[::-1], source).T


def _unpacked(text: str) -> list[int]:
    """Runs are signed, five bits a character. From the fourth, each adds to the last but one."""
    runs: list[int] = []
    value = bits = 0
    for character in text:
        code = ord(character) - ord("0")
        value += (code & 31) << bits
        bits += 5
        if not code & 32 or bits > 35:
            value -= (1 << bits) if code & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs
