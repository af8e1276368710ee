"""Masks of classes, and masks of board against background."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fusion.io.formats import read_raw
from fusion.io.locations import Location
from fusion.io.pictures import MAX_PIXELS
from fusion.io.raw import Reading
from registry import FusionError, RawCube

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Coding:
    """The label that each value, or each colour, of a mask stands for."""

    values: Mapping[int, int]
    colours: Mapping[Colour, int]


def background_of(classes: tuple[str, ...]) -> int | None:
    """The class that means "no component": the first, if its name says so."""
    names = ("background", "other", "others", "none", "board", "belt", "bg", "unlabelled")
    return 0 if classes[0].lower().strip("_") in names else None


def read_labels(path: Location, coding: Coding) -> np.ndarray:
    """uint8 labels of (rows, columns). A value that the coding lacks is an error."""
    raw = _read_mask(path)
    values = raw.values
    if coding.colours and (values.shape[2] == 3 or not coding.values):
        try:
            return _from_colours(raw, coding)
        except FusionError:
            if not coding.values or not (raw.palette_indices is not None or _is_grey(values)):
                raise
    if raw.palette_indices is not None:
        return _from_values(raw.palette_indices, coding, raw.name)
    if not _is_grey(values):
        raise FusionError(
            f"{raw.name} is a mask in colour. Give each class its colour in dataset.yaml, "
            "as in `classes: {others: black, ic: '#ff0000'}`."
        )
    return _from_values(values[..., 0], coding, raw.name)


def read_board_mask(path: Location) -> np.ndarray:
    """True on the board. Half of the brightest value is the threshold, since JPEG blurs edges."""
    values = _read_mask(path).values
    brightness = np.maximum.reduce([np.nan_to_num(band) for band in values.transpose(2, 0, 1)])
    return brightness > brightness.max() / 2


def _read_mask(path: Location) -> RawCube:
    raw = read_raw(path, Reading(), bands=1)
    if raw.values.shape[2] not in (1, 3):
        raise FusionError(f"{raw.name} has {raw.values.shape[2]} bands, but a mask has one.")
    if raw.values[..., 0].size > MAX_PIXELS:
        raise FusionError(f"{raw.name} has over {MAX_PIXELS:,} pixels, the limit for a mask.")
    return raw


def _is_grey(values: np.ndarray) -> bool:
    bands = range(1, values.shape[2])
    return all(np.array_equal(values[..., 0], values[..., band]) for band in bands)


def _from_values(values: np.ndarray, coding: Coding, name: str) -> np.ndarray:
    labels, strays = _look_up(values, coding.values)
    if strays.size:
        raise FusionError(
            f"{name} holds {', '.join(f'{value:g}' for value in strays[:5])}"
            f"{' and more' * (strays.size > 5)}, but the classes' values are "
            f"{', '.join(map(str, coding.values)) or 'colours'}. {_advice(name)}"
        )
    return labels


def _from_colours(raw: RawCube, coding: Coding) -> np.ndarray:
    rgb = np.broadcast_to(raw.values, (*raw.values.shape[:2], 3))
    if rgb.dtype != np.uint8:
        rgb = np.rint(np.nan_to_num(rgb) * (255 / raw.divisor))
    packed = sum(rgb[..., band].astype(np.int32) << (16 - 8 * band) for band in range(3))
    known = {(r << 16) + (g << 8) + b: label for (r, g, b), label in coding.colours.items()}
    labels, strays = _look_up(np.asarray(packed), known)
    if strays.size:
        raise FusionError(
            f"{raw.name} holds the colour {', '.join(f'#{colour:06x}' for colour in strays[:5])}"
            f"{' and more' * (strays.size > 5)}, which no class has. {_advice(raw.name)}"
        )
    return labels


def _look_up(values: np.ndarray, known: Mapping[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and the distinct values that have none."""
    labels, found = np.zeros(values.shape, np.uint8), np.zeros(values.shape, bool)
    for value, label in known.items():
        here = values == value
        found |= here
        labels += here.view(np.uint8) * np.uint8(label)
    return labels, np.unique(values[~found])


def _advice(name: str) -> str:
    if name.lower().endswith((".jpg", ".jpeg")):
        return "JPEG changes values: save masks as PNG."
    return "Correct the mask, or in dataset.yaml add that to `classes` or to `ignore`."
