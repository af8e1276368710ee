"""LabelMe's JSON file of one picture."""

import io
import math
from functools import partial
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import Base64Bytes, BaseModel, Field

from fusion.io.documents import validated
from fusion.io.locations import Location, reading_errors, stamp_of
from fusion.io.shapes import Kind, Shape, Sheet, ellipse, rectangle
from registry import FusionError

Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]

_KINDS: dict[str, Kind] = {
    "polygon": "polygon",
    "rectangle": "box",
    "rotation": "box",
    "oriented_rectangle": "box",
    "circle": "polygon",
    "mask": "brush",
    "line": "line",
    "linestrip": "line",
    "point": "points",
    "points": "points",
}


class _Shape(BaseModel, coerce_numbers_to_str=True):
    label: str
    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=1)
    shape_type: Literal[*_KINDS] | None = None  # type: ignore[valid-type]
    mask: Base64Bytes | None = None


class _File(BaseModel):
    shapes: list[_Shape]
    picture: str | None = Field(None, alias="imagePath")
    rows: int | None = Field(None, alias="imageHeight")
    columns: int | None = Field(None, alias="imageWidth")


def labelme_sheet(content: object, path: Location) -> Sheet:
    """The shapes of a LabelMe file.

    Args:
        content: The parsed JSON.
        path: The file that it is from.
    """
    file = validated(_File, content, f"{path}, as a LabelMe file")
    size = (file.rows, file.columns) if file.rows and file.columns else None
    shapes = [_shape(entry, path) for entry in file.shapes]
    return Sheet(str(path), stamp_of(path), file.picture or "", size, shapes)


def _shape(entry: _Shape, path: Location) -> Shape:
    points, name = np.array(entry.points), entry.shape_type or "polygon"
    if name == "rectangle" and len(points) == 2:
        points = rectangle(points.ravel().tolist())
    elif name == "circle":
        points = ellipse(entry.points[0], [math.dist(points[0], points[-1])] * 2)
    elif name == "mask":
        if not entry.mask:
            raise FusionError(f"{path} has a mask of {entry.label!r} that is empty. Draw it again.")
        corner = points.min(0, keepdims=True).astype(int)
        return Shape(entry.label, "brush", [corner], partial(_brush, entry.mask, path))
    return Shape(entry.label, _KINDS[name], [points])


def _brush(png: bytes, path: Location) -> np.ndarray:
    with reading_errors(path), Image.open(io.BytesIO(png), formats=["PNG"]) as image:
        return np.asarray(image.convert("L")) > 0
