"""The boxes of one picture, and the text formats of YOLO and DeepPCB."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fusion.io.boxes import Boxes
from fusion.io.console import note
from fusion.io.locations import Location
from fusion.io.shapes import Sheet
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

    @classmethod
    def of(cls, sheet: Sheet, names: Mapping[str, int]) -> "Annotation":
        """The upright boxes around a `sheet`'s shapes, labelled by `names`."""
        return cls(sheet.source, sheet.boxes(names), sheet.size)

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


def read_yolo(path: Location, classes: int, has_keypoints: bool = False) -> Annotation:
    """Lines of `class x y width height`, or of a class and a polygon's points, all as shares.

    Args:
        path: The file.
        classes: How many there are.
        has_keypoints: Each line is a box and then keypoints, which are passed over.
    """
    rows = []
    for where, (label, *values) in _numbers(path):
        is_pose = len(values) > 4 and (has_keypoints or _has_flagged_keypoints(values))
        if len(values) in (4, 5) or is_pose:  # A fifth is the confidence of a model that drew it.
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


def _numbers(path: Location) -> Iterator[tuple[str, list[float]]]:
    for number, line in enumerate(read_lines(path), 1):
        where = f"{path}, line {number},"
        words = re.split(r"[\s;]+", line.partition("#")[0].strip(" \t;"))
        if len(words) > 2 and all(re.fullmatch(r"-?\d+(,\d+)?", word) for word in words):
            words = [word.replace(",", ".") for word in words]  # Decimal commas.
        if words := " ".join(words).replace(",", " ").split():
            yield where, [number_in(word, where) for word in words]


def _has_flagged_keypoints(values: list[float]) -> bool:
    """After the box, each keypoint is x, y and a flag of 0, 1 or 2. No share is ever 2."""
    flags = values[6::3]
    return len(values) % 3 == 1 and {*flags} <= {0, 1, 2} and (2 in flags or len(values) % 2 == 1)


def number_in(text: str, where: str) -> float:
    """The finite number that `text` spells. `where` begins the message if there is none."""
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
