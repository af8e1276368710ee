"""Pascal VOC's XML file of one picture."""

import math
from typing import Any

from fusion.io.annotations import number_in
from fusion.io.locations import Location, stamp_of
from fusion.io.shapes import Shape, Sheet, rectangle
from registry import FusionError


def voc_sheet(root: Any, path: Location) -> Sheet:
    """The objects of a VOC file.

    Args:
        root: The file's <annotation> element.
        path: The file that it is from.
    """
    objects = enumerate(root.iterfind("object"), 1)
    shapes = [_shape(element, f"{path}, object {number},") for number, element in objects]

    # Some tools write a size of 0 for a picture that they could not measure.
    sides = (root.findtext(f"size/{key}", "").strip() or "0" for key in ("height", "width"))
    rows, columns = (round(number_in(side, f"{path}, <size>,")) for side in sides)
    size = (rows, columns) if rows and columns else None
    return Sheet(str(path), stamp_of(path), root.findtext("filename", "").strip(), size, shapes)


def _shape(element: Any, where: str) -> Shape:
    def numbers(parent: str, *keys: str) -> list[float]:
        return [number_in(element.findtext(f"{parent}/{key}", ""), where) for key in keys]

    if not (name := element.findtext("name", "").strip()):
        raise FusionError(f"{where} has no <name>.")
    if element.find("robndbox") is not None:  # From roLabelImg, with the angle in radians.
        x, y, width, height, angle = numbers("robndbox", "cx", "cy", "w", "h", "angle")
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        return Shape(name, "box", [rectangle(corners, math.degrees(angle))])

    # VOC counts pixels from 1 and includes the last, so only the minima move.
    x1, y1, x2, y2 = numbers("bndbox", "xmin", "ymin", "xmax", "ymax")
    bounds = (x1 - 1, y1 - 1, x2, y2)
    angle_text = element.findtext("attributes/attribute[name='rotation']/value") or "0"  # CVAT's.
    if degrees := number_in(angle_text, where):
        return Shape(name, "box", [rectangle(bounds, degrees)])
    return Shape(name, "box", (), bounds=bounds)
