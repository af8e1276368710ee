"""The annotations.xml of "CVAT for images"."""

from functools import partial
from typing import Any

import numpy as np

from fusion.io.locations import Location, stamp_of
from fusion.io.shapes import Kind, Shape, Sheet, ellipse, from_runs, rectangle
from registry import FusionError

_LISTS_OF_POINTS: dict[str, Kind] = {"polygon": "polygon", "polyline": "line", "points": "points"}
_LARGEST = 1e10


def cvat_classes(root: Any) -> list[str]:
    """The labels that the task or project declares, in its order, without a skeleton's points.

    Args:
        root: The file's <annotations> element.
    """
    labels = (one for one in root.iterfind("meta/*/labels/label") if not one.findtext("parent"))
    return [one.findtext("name", "") for one in labels if one.findtext("type") != "tag"]


def cvat_sheets(root: Any, path: Location) -> list[Sheet]:
    """The shapes of each picture.

    Args:
        root: The file's <annotations> element.
        path: The file that it is from.
    """
    if root.find("track") is not None:
        raise FusionError(f"{path} holds video tracks. Export it as `CVAT for images`.")
    stamp, sheets = stamp_of(path), []
    for image in root.iterfind("image"):
        name = image.get("name", "")
        source = f"{path} ({name})"
        drawn = [one for one in image if one.tag != "tag" and one.get("outside") != "1"]
        drawn.sort(key=lambda one: _numbers(one, source, "z_order")[0])
        rows, columns = map(int, _numbers(image, source, "height", "width"))
        size = (rows, columns) if rows and columns else None
        shapes = [shape for one in drawn if (shape := _shape(one, source)).parts]
        sheets.append(Sheet(source, stamp, name, size, shapes, image.get("subset", "")))
    return sheets


def _shape(element: Any, source: str) -> Shape:
    label, numbers = element.get("label", ""), partial(_numbers, element, source)
    if element.tag in _LISTS_OF_POINTS:
        return Shape(label, _LISTS_OF_POINTS[element.tag], [_points(element, source)])
    if element.tag == "skeleton":
        joints = [one for one in element.iterfind("points") if one.get("outside") != "1"]
        return Shape(label, "points", [_points(joint, source) for joint in joints])
    if element.tag == "box":
        *corners, degrees = numbers("xtl", "ytl", "xbr", "ybr", "rotation")
        return Shape(label, "box", [rectangle(corners, degrees)])
    if element.tag == "ellipse":
        outline = ellipse(numbers("cx", "cy"), numbers("rx", "ry"), *numbers("rotation"))
        return Shape(label, "polygon", [outline])
    if element.tag == "mask":
        size = [int(side) for side in numbers("height", "width")]
        pixels = partial(from_runs, _listed(element, source, "rle"), size, source)
        return Shape(label, "brush", [np.array([numbers("left", "top")])], pixels)
    raise FusionError(f"{source} has a <{element.tag}>, which is not read. Draw it as a polygon.")


def _points(element: Any, source: str) -> np.ndarray:
    values = _listed(element, source, "points")
    if len(values) % 2:
        raise FusionError(f"{source} has a <{element.tag}> with half a point. Export it again.")
    return values.reshape(-1, 2)


def _numbers(element: Any, source: str, *keys: str) -> list[float]:
    is_optional = {"z_order", "rotation"} if element.tag != "image" else keys
    return [
        float(_listed(element, source, key, "0" * (key in is_optional), ";")[0]) for key in keys
    ]


def _listed(element: Any, source: str, key: str, default: str = "", mark: str = ",") -> np.ndarray:
    text = element.get(key) or default
    try:
        values = np.array(text.strip(";").replace(";", mark).split(mark), float)
    except ValueError:
        values = np.array([np.nan])
    if not (np.abs(values) < _LARGEST).all():
        raise FusionError(
            f"{source} has a <{element.tag}> whose {key} is {text[:40]!r}, where numbers belong."
        )
    return values
