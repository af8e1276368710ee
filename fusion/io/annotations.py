"""The boxes of one picture, as the text formats of YOLO, DeepPCB and Pascal VOC hold them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fusion.io.boxes import Boxes
from fusion.io.console import note
from fusion.io.documents import read_xml
from fusion.io.locations import Location
from fusion.io.text import read_lines
from registry import FusionError

SHARES = (1, 1)
"""The shape of a picture whose coordinates run from 0 to 1."""
OVERSHOOT = 0.5
"""How far beyond the picture a share may lie before it is taken for a count of pixels."""


@dataclass(frozen=True)
class Annotation:
    """Boxes as a file gives them. `shape` is the rows and columns that they refer to, if known."""

    source: str
    boxes: Boxes
    shape: tuple[int, int] | None = None

    def on(self, shape: tuple[int, int]) -> Boxes:
        """Checked against the picture, and in its pixels."""
        if self.shape not in (None, SHARES, shape):
            assert self.shape is not None
            turned = " Was it labelled without its EXIF rotation?" * (self.shape == shape[::-1])
            raise FusionError(
                f"{self.source} is for a picture of {self.shape[1]} x {self.shape[0]} (width x "
                f"height), but the picture is {shape[1]} x {shape[0]}.{turned} Export both again."
            )
        boxes = self.boxes.scaled(self.shape or shape, shape)
        if not np.isfinite(boxes.corners).all() or (boxes.sizes < 0).any():
            raise FusionError(f"{self.source} has a box with no number or a negative size.")
        if empty := np.count_nonzero(boxes.areas == 0):
            note(f"{self.source}: left out {empty} of its boxes, which have no area.")
        boxes = boxes[boxes.areas > 0]

        inside = boxes.clipped(shape)
        if len(outside := boxes[inside.areas == 0]):
            corners = ", ".join(f"{value:g}" for value in outside.corners[0])
            raise FusionError(
                f"{self.source} has the box {corners}, which is outside the picture of "
                f"{shape[1]} x {shape[0]}. Does it belong to another picture?"
            )
        return inside


def read_yolo(path: Location, classes: int) -> Annotation:
    """Lines of `class x y width height`, or of a class and a polygon's points, all as shares."""
    rows = []
    for where, (label, *values) in _numbers(path):
        if len(values) in (4, 5):  # A fifth is the confidence of a model that drew the box.
            x, y, width, height = values = values[:4]
            corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        elif len(values) >= 6 and len(values) % 2 == 0:
            corners = [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]
        else:
            raise FusionError(
                f"{where} has {len(values)} numbers after the class. A box has 4, and a polygon "
                "has 2 for each of 3 or more points."
            )
        if max(values) > 1 + OVERSHOOT or min(values) < -OVERSHOOT:
            raise FusionError(
                f"{where} holds {max(values, key=abs):g}, but YOLO's coordinates are shares of the "
                "picture, from 0 to 1. Divide them by its width and height."
            )
        rows.append([*corners, _label(label, range(classes), where)])
    return Annotation(str(path), Boxes.from_rows(rows), SHARES)


def read_corners(path: Location, classes: int) -> Annotation:
    """DeepPCB's lines of `x1 y1 x2 y2 class`, with classes counted from 1."""
    rows = []
    for where, values in _numbers(path):
        if len(values) != 5:
            raise FusionError(f"{where} has {len(values)} numbers, not `x1 y1 x2 y2 class`.")
        rows.append([*values[:4], _label(values[4], range(1, classes + 1), where)])
    return Annotation(str(path), Boxes.from_rows(rows))


@dataclass(frozen=True)
class VocFile:
    """Its classes are names, which get their numbers once all files have been read."""

    source: str
    picture: str
    shape: tuple[int, int] | None
    corners: list[list[float]]
    names: list[str]

    def annotation(self, classes: Sequence[str]) -> Annotation:
        if strays := sorted({*self.names} - {*classes}):
            raise FusionError(f"{self.source} has {strays[0]!r}, which is not among the classes.")
        rows = [[*box, classes.index(n)] for box, n in zip(self.corners, self.names, strict=True)]
        return Annotation(self.source, Boxes.from_rows(rows), self.shape)


def read_voc(path: Location) -> VocFile:
    """VOC counts pixels from 1 and includes the last, so only the minima move."""
    root = read_xml(path)
    if root.tag != "annotation":
        raise FusionError(f"{path} is not a Pascal VOC file: it does not begin with <annotation>.")

    corners, names = [], []
    for number, element in enumerate(root.findall("object"), 1):
        where = f"{path}, object {number},"
        if not (name := element.findtext("name", "").strip()):
            raise FusionError(f"{where} has no <name>.")
        fields = ("xmin", "ymin", "xmax", "ymax")
        x1, y1, x2, y2 = (number_in(element.findtext(f"bndbox/{key}", ""), where) for key in fields)
        corners.append([x1 - 1, y1 - 1, x2, y2])
        names.append(name)

    # Some tools write a size of 0 for a picture that they could not measure.
    sides = (root.findtext(f"size/{key}", "").strip() or "0" for key in ("height", "width"))
    rows, columns = (round(number_in(side, f"{path}, <size>,")) for side in sides)
    shape = (rows, columns) if rows and columns else None
    return VocFile(str(path), root.findtext("filename", "").strip(), shape, corners, names)


def _numbers(path: Location) -> Iterator[tuple[str, list[float]]]:
    for number, line in enumerate(read_lines(path), 1):
        where = f"{path}, line {number},"
        if words := line.replace(",", " ").split():
            yield where, [number_in(word, where) for word in words]


def number_in(text: str, where: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise FusionError(f"{where} has {text[:40]!r} where a number belongs.")
    return value


def _label(value: float, known: range, where: str) -> int:
    if not value.is_integer() or int(value) not in known:
        raise FusionError(
            f"{where} has the class {value:g}, but the classes are {known[0]} to {known[-1]}."
        )
    return known.index(int(value))
