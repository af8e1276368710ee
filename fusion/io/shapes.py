"""What is drawn on a picture in a labelling tool, and how it becomes a mask or boxes."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal
from unicodedata import normalize

import numpy as np

from fusion.io.boxes import Boxes
from fusion.io.pictures import MAX_PIXELS
from registry import UNLABELLED, FusionError, unknown

Kind = Literal["box", "polygon", "brush", "line", "points"]

IGNORED = "__ignore__"
"""LabelMe's label for what counts in no loss or score."""
_OUTLINE_POINTS = 128
_FARTHEST = 10**7

# rasterio silences this itself, but not safely among threads.
warnings.filterwarnings("ignore", "The given matrix is equal to Affine.identity")


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    """One object. Coordinates are (x, y) on pixel edges: the first pixel's centre is 0.5, 0.5.

    Args:
        label: The name of its class.
        kind: A `box` is a polygon that was drawn as a rectangle, upright or turned.
        parts: (n, 2) points for each of its pieces, or none if `bounds` say all. Of a `brush`,
            the top left corner of `pixels`.
        pixels: Gives a brush mask, so that thousands need not be held unpacked.
        bounds: x1, y1, x2, y2, where the file states them.
        is_crowd: Several objects in one, which as a box counts in no loss or score.
    """

    label: str
    kind: Kind
    parts: Sequence[np.ndarray]
    pixels: Callable[[], np.ndarray] | None = None
    bounds: Sequence[float] | None = None
    is_crowd: bool = False

    def box(self) -> Sequence[float]:
        """x1, y1, x2, y2 of the upright box around it."""
        if self.bounds is not None:
            return self.bounds
        points = np.concatenate(self.parts)
        if self.pixels:
            filled = np.argwhere(self.pixels())[:, ::-1] + points[0]
            points = np.vstack([filled, filled + 1]) if len(filled) else points
        return [*points.min(0), *points.max(0)]


@dataclass(frozen=True, eq=False)
class Sheet:
    """The shapes on one picture, from bottom to top.

    Args:
        source: Where they are written, for messages.
        stamp: Changes whenever that file does.
        picture: The picture's path, as the file gives it.
        size: The picture's rows and columns, if the file gives them.
        shapes: What is drawn.
        part: The file's own word for the picture's split, if it has one.
        is_stacked: False if the order means nothing. Smaller shapes then lie on larger ones.
    """

    source: str
    stamp: str
    picture: str
    size: tuple[int, int] | None
    shapes: Sequence[Shape]
    part: str = ""
    is_stacked: bool = True

    def __str__(self) -> str:
        return self.source

    def labels(self, names: Mapping[str, int]) -> list[int]:
        """Each shape's class among `names`. Letter case matters only where it must."""
        loose = {_plain(name): label for name, label in names.items()}
        loose.setdefault(_plain(IGNORED), UNLABELLED)
        found = {}
        for name in dict.fromkeys(shape.label for shape in self.shapes):
            found[name] = names.get(name, loose.get(_plain(name), -1))
            if found[name] < 0:
                raise FusionError(
                    f"{self.source}: {unknown('class', name, names)} Correct the label, or in "
                    "dataset.yaml add it to `classes` or to `ignore`."
                )
        return [found[shape.label] for shape in self.shapes]

    def boxes(self, names: Mapping[str, int]) -> Boxes:
        """A box around each shape, labelled by `names`."""
        pairs = zip(self.shapes, self.labels(names), strict=True)
        return Boxes.from_rows([[*s.box(), UNLABELLED if s.is_crowd else n] for s, n in pairs])

    def painted(self, names: Mapping[str, int], undrawn: int) -> tuple[np.ndarray, bool]:
        """The uint8 label over each pixel's centre, and whether any pixel is left `undrawn`."""
        sheet = self
        if not self.is_stacked:
            sheet = replace(self, shapes=sorted(self.shapes, key=_extent, reverse=True))
        table, layers = np.array([undrawn, *sheet.labels(names)], np.uint8), sheet._layers()
        return table[layers], not layers.all()

    def _layers(self) -> np.ndarray:
        """For each pixel, the number from 1 of the topmost shape over its centre, or else 0."""
        if not self.size or not 0 < self.size[0] * self.size[1] <= MAX_PIXELS or min(self.size) < 0:
            raise FusionError(
                f"{self.source} must give the picture's width and height, "
                f"of at most {MAX_PIXELS:,} pixels in all."
            )
        numbered = dict(enumerate(self.shapes, 1))
        layers = _painted(numbered, self.size)
        is_shown = np.zeros(len(numbered) + 1, bool)
        is_shown[layers] = True
        if not is_shown[1:].all():
            self._uncover(layers, {n: shape for n, shape in numbered.items() if not is_shown[n]})
        return layers

    def _uncover(self, layers: np.ndarray, hidden: dict[int, Shape]) -> None:
        """A part stays visible when its board is outlined after it."""
        for shape in hidden.values():
            x1, y1, x2, y2 = shape.box()
            if x2 < 0 or y2 < 0 or x1 > layers.shape[1] or y1 > layers.shape[0]:
                raise FusionError(
                    f"{self.source} has {shape.label!r} at {x1:g}, {y1:g}, outside its picture of "
                    f"{layers.shape[1]} x {layers.shape[0]}. Does it belong to another picture?"
                )
        areas = np.array([0, *map(_extent, self.shapes)])
        order = sorted(hidden, key=lambda number: -areas[number])
        raised = _painted({n: hidden[n] for n in order}, layers.shape, len(self.shapes))
        at = np.nonzero(raised)
        layers[at] = np.where(areas[raised[at]] < areas[layers[at]], raised[at], layers[at])


def rectangle(corners: Sequence[float], degrees: float = 0) -> np.ndarray:
    """The outline of x1, y1, x2, y2, turned clockwise about its centre."""
    x1, y1, x2, y2 = corners
    outline = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], float)
    return _turned(outline, degrees) if degrees else outline


def ellipse(centre: Sequence[float], radii: Sequence[float], degrees: float = 0) -> np.ndarray:
    """The outline of an ellipse, turned clockwise about its centre."""
    angles = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS, endpoint=False)
    return _turned(np.column_stack([np.cos(angles), np.sin(angles)]) * radii + centre, degrees)


def from_runs(runs: Sequence[int] | np.ndarray, size: Sequence[int], source: str) -> np.ndarray:
    """A mask of `size`, row by row, from runs that are in turn empty and filled."""
    lengths, pixels = np.asarray(runs, np.int64), size[0] * size[1]
    if min(size) < 0 or (lengths < 0).any() or lengths.sum() != pixels or pixels > MAX_PIXELS:
        raise FusionError(f"{source} has a brush mask that does not fit its size. Export it again.")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size)


def _turned(outline: np.ndarray, degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centre = outline.mean(0)
    return ((outline - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre).round(6)


def _extent(shape: Shape) -> float:
    x1, y1, x2, y2 = shape.box()
    return (x2 - x1 + 1) * (y2 - y1 + 1)


def _plain(name: str) -> str:
    return normalize("NFC", name).strip().casefold()


def _painted(shapes: dict[int, Shape], size: tuple[int, ...], highest: int = 0) -> np.ndarray:
    """GDAL fills by pixel centres, where OpenCV and Pillow would add a rim to every polygon."""
    from rasterio.features import rasterize

    layers = np.zeros(size, np.uint16 if max(highest, len(shapes)) < 2**16 else np.uint32)
    outlines = [
        (one, number) for number, shape in shapes.items() for one in _geometries(shape, size)
    ]
    if outlines:
        rasterize(outlines, out=layers)
    for number, shape in shapes.items():
        if shape.pixels:
            left, top = shape.parts[0][0].astype(int)
            brush = shape.pixels()[max(-top, 0) :, max(-left, 0) :]
            under = layers[max(top, 0) :, max(left, 0) :][: brush.shape[0], : brush.shape[1]]
            filled = brush[: under.shape[0], : under.shape[1]]
            under[filled] = np.maximum(under[filled], number)
    return layers


def _geometries(shape: Shape, size: tuple[int, ...]) -> list[dict]:
    if shape.pixels:
        return []
    found: list[dict] = []
    for part in shape.parts or [rectangle(shape.box())]:
        if not (np.abs(part) < _FARTHEST).all():
            raise FusionError(f"A shape of {shape.label!r} has a point far outside its picture.")
        # Tools hold a point to the picture's last edge, beyond which there is no pixel.
        points, sides = (part - 1e-6 * (part == size[::-1])).tolist(), np.ptp(part, axis=0)
        if shape.kind == "points" or len(points) == 1:
            found += [{"type": "Point", "coordinates": point} for point in points]
        elif shape.kind == "line" or len(points) == 2:
            found.append({"type": "LineString", "coordinates": points})
        else:
            found.append({"type": "Polygon", "coordinates": [[*points, points[0]]]})
            if sides.min() < 1 or sides.max() < 2:  # It may hold no pixel's centre, and vanish.
                found.append({"type": "Point", "coordinates": part.mean(0).tolist()})
    return found
