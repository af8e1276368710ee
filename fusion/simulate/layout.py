"""Draw a board as a map of materials, on a grid finer than either camera's."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np

from fusion.simulate.materials import Material

FINE = 4
"""Pixels of the material map per frame pixel, along each axis."""

Box = tuple[float, float, float, float]
"""Left, top, width and height on the board, in design units. A chip is about 20 wide."""


class _Pen:
    def __init__(self, canvas: np.ndarray, to_canvas: np.ndarray, rng: np.random.Generator) -> None:
        self.canvas = canvas
        self.to_canvas = to_canvas
        self.unit = float(np.hypot(*to_canvas[0, :2]))
        self.rng = rng

    def box(self, box: Box, material: Material) -> None:
        x, y, w, h = box
        outline = self._place([(x, y), (x + w, y), (x + w, y + h), (x, y + h)])
        cv2.fillConvexPoly(self.canvas, outline, int(material))

    def disc(self, x: float, y: float, radius: float, material: Material) -> None:
        middle = self._place([(x, y)])[0].tolist()
        cv2.circle(self.canvas, middle, round(radius * self.unit), int(material), cv2.FILLED)

    def path(self, points: np.ndarray, width: float, material: Material) -> None:
        thickness = max(round(width * self.unit), 1)
        cv2.polylines(self.canvas, [self._place(points)], False, int(material), thickness)

    def writing(self, box: Box, material: Material) -> None:
        x, y, w, h = box
        for top in np.arange(y, y + h - 1, 3):
            for left in np.arange(x, x + w * self.rng.uniform(0.5, 1) - 1, 1.7):
                self.box(
                    (left, top, self.rng.uniform(0.2, 1), self.rng.uniform(0.6, 1.5)), material
                )

    def _place(self, points: np.ndarray | list[tuple[float, float]]) -> np.ndarray:
        placed = np.asarray(points) @ self.to_canvas[:, :2].T + self.to_canvas[:, 2]
        return placed.round().astype(np.int32)


def draw_board(
    rng: np.random.Generator, size: tuple[int, int], room: np.ndarray, decoys: bool
) -> np.ndarray:
    """A board on the belt, (lines × FINE, samples × FINE), within a central `room` of (x, y)."""
    extent = room * rng.uniform(0.78, 0.88, 2)
    unit = float(np.clip(extent.min() / 90, 0.5, 2))
    width, height = extent / unit
    steepest = min(8, 6 * extent.min() / extent.max())

    canvas = np.zeros((size[0] * FINE, size[1] * FINE), np.uint8)
    middle = (width / 2, height / 2)
    to_canvas = cv2.getRotationMatrix2D(middle, rng.uniform(-steepest, steepest), unit * FINE)
    to_canvas[:, 2] += np.array(canvas.shape[::-1]) / 2 - middle
    pen = _Pen(canvas, to_canvas, rng)

    pen.box((0, 0, width, height), Material.SOLDER_MASK)
    _wiring(pen, width, height)

    parts: list[Callable[[_Pen, Box], None]] = [_chip, _capacitor, _connector]
    if decoys:
        parts += [partial(_chip, decoy=True), partial(_connector, decoy=True)]
    essential = len(parts)
    parts += [_passives, _coil, _passives] if decoys else [_chip, _passives, _coil, _passives]

    cells = list(_cells(rng, (2, 2, width - 4, height - 4)))
    for count, index in enumerate(rng.permutation(len(cells))):
        part = parts[count if count < essential else rng.integers(len(parts))]
        part(pen, cells[index])
    return canvas


def _cells(rng: np.random.Generator, box: Box) -> Iterator[Box]:
    x, y, w, h = box
    share = rng.uniform(0.38, 0.62)
    if max(w, h) < rng.uniform(28, 40):
        left, top, right, bottom = rng.uniform(0.05, 0.16, 4) * [w, h, w, h]
        yield x + left, y + top, w - left - right, h - top - bottom
    elif w > h:
        yield from _cells(rng, (x, y, w * share, h))
        yield from _cells(rng, (x + w * share, y, w * (1 - share), h))
    else:
        yield from _cells(rng, (x, y, w, h * share))
        yield from _cells(rng, (x, y + h * share, w, h * (1 - share)))


def _wiring(pen: _Pen, width: float, height: float) -> None:
    for _ in range(int(width * height / 130)):
        headings = (2 * pen.rng.integers(4) + pen.rng.integers(-1, 2, 3).cumsum()) * np.pi / 4
        steps = np.column_stack([np.cos(headings), np.sin(headings)])
        steps *= pen.rng.uniform(3, 14, (3, 1))
        points = np.vstack([pen.rng.uniform(0, [width, height]), steps]).cumsum(0)
        points = points.clip(1.5, [width - 1.5, height - 1.5])
        pen.path(points, pen.rng.uniform(0.4, 1.1), Material.TRACE)
        x, y = points[-1]
        pen.disc(x, y, 0.9, Material.GOLD if pen.rng.random() < 0.5 else Material.SOLDER)


def _chip(pen: _Pen, box: Box, decoy: bool = False) -> None:
    x, y, w, h = box
    for left in np.arange(x + 2, x + w - 2.5, 2.4):
        pen.box((left, y, 0.9, h), Material.SOLDER)
    if pen.rng.random() < 0.5:
        for top in np.arange(y + 2, y + h - 2.5, 2.4):
            pen.box((x, top, w, 0.9), Material.SOLDER)
    pen.box((x + 1.2, y + 1.2, w - 2.4, h - 2.4), Material.DECOY_CHIP if decoy else Material.CHIP)
    pen.writing(
        (x + w / 4, y + h / 3, w / 2, h / 3),
        Material.DECOY_CHIP_PRINT if decoy else Material.CHIP_PRINT,
    )


def _capacitor(pen: _Pen, box: Box) -> None:
    x, y, w, h = box
    radius = min(w, h) * pen.rng.uniform(0.42, 0.5)
    x, y = x + pen.rng.uniform(radius, w - radius), y + pen.rng.uniform(radius, h - radius)
    pen.disc(x, y, radius, Material.CAPACITOR_PRINT)
    pen.disc(x, y, radius * 0.85, Material.CAPACITOR)
    pen.box((x - radius / 2, y + radius / 3, radius, radius / 4), Material.CAPACITOR_PRINT)


def _connector(pen: _Pen, box: Box, decoy: bool = False) -> None:
    x, y, w, h = box
    pen.box(box, Material.DECOY_CONNECTOR if decoy else Material.CONNECTOR)
    pin = Material.DECOY_CONNECTOR_PIN if decoy else Material.CONNECTOR_PIN
    for left in np.arange(x + 2, x + w - 2.5, 4):
        for top in np.arange(y + 2, y + h - 2.5, 4):
            pen.box((left, top, 1.2, 1.2), pin)


def _coil(pen: _Pen, box: Box) -> None:
    x, y, w, h = box
    pen.box((x, y + h * 0.35, w, h * 0.3), Material.SOLDER)
    pen.disc(x + w / 2, y + h / 2, min(w, h) * 0.42, Material.FERRITE)


def _passives(pen: _Pen, box: Box) -> None:
    x, y, w, h = box
    pen.writing((x, y, w, 3), Material.SILKSCREEN)
    for _ in range(int(w * h / 45)):
        left, top = x + pen.rng.uniform(0, w - 4), y + 3 + pen.rng.uniform(0, max(h - 6, 0))
        body = Material.CERAMIC if pen.rng.random() < 0.6 else Material.FERRITE
        if pen.rng.random() < 0.5:
            pen.box((left, top, 4, 1.8), Material.SOLDER)
            pen.box((left + 1, top, 2, 1.8), body)
        else:
            pen.box((left, top, 1.8, 4), Material.SOLDER)
            pen.box((left, top + 1, 1.8, 2), body)
