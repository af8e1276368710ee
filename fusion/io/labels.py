"""Masks of classes, as a viewer shows them, and masks of board against background."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Literal

import cv2
import numpy as np

from fusion.io.formats import read_raw
from fusion.io.locations import Location
from fusion.io.mask_edges import is_flat, lie_between_classes, plateaus
from fusion.io.pictures import MAX_PIXELS
from fusion.io.raw import Reading
from fusion.io.shapes import Sheet
from registry import UNLABELLED, FusionError, RawCube

Colour = tuple[int, int, int]
LabelSource = Location | Sheet
Edges = Literal["auto", "exact", "smoothed"]

_BACKGROUNDS = ("background", "other", "others", "none", "board", "belt", "bg", "unlabelled")
_LEAST_LOSSY_GAP = 60
_LEAST_BLENDS = 8
_LEAST_SHOWN_GAP = 8
"""Greys that are nearer than this are values, and were not chosen to show indices."""


@dataclass(frozen=True)
class Coding:
    """How a file of labels is understood.

    Args:
        values: The label of each value of a mask.
        colours: The label of each colour of a mask.
        names: The label of each name of a shape.
        undrawn: The label of what is transparent or under no shape. None leaves it unlabelled,
            and lets `prepare` give it to a background class that is never drawn.
        edges: Whether masks are `exact` or `smoothed`, if the user has said so.
    """

    values: Mapping[int, int]
    colours: Mapping[Colour, int]
    names: Mapping[str, int] = field(default_factory=dict)
    undrawn: int | None = None
    edges: Edges = "auto"


@dataclass(frozen=True, eq=False)
class Mask:
    """uint8 labels of (rows, columns), with what was noticed in reading them."""

    labels: np.ndarray
    has_undrawn: bool = False
    is_blended: bool = False
    """Its edges were blended, and are left unlabelled."""
    is_numbered: bool = False
    """Its values were taken as they are, so smoothing may have turned them into other classes."""
    palette: dict[str, int] = field(default_factory=dict)
    """The label of each colour, if it has a palette."""


def background_of(classes: tuple[str, ...]) -> int | None:
    """The class that means "no component": the first of `classes`, if its name says so."""
    return 0 if classes[0].lower().strip("_") in _BACKGROUNDS else None


def read_labels(source: LabelSource, coding: Coding) -> np.ndarray:
    """The labels of `read_mask` alone."""
    return read_mask(source, coding).labels


def read_mask(source: LabelSource, coding: Coding) -> Mask:
    """Read a mask, or paint shapes. A value, colour or name that the coding lacks is an error.

    Args:
        source: A picture or array, or the shapes on one picture.
        coding: What its values, colours or names stand for.
    """
    undrawn = UNLABELLED if coding.undrawn is None else coding.undrawn
    if isinstance(source, Sheet):
        return Mask(*source.painted(coding.names, undrawn))

    raw = open_mask(source)
    transparent, missing = _unseen(raw, coding)
    seen = ~(transparent | missing)
    mask = _lossy(raw, coding, seen) if raw.is_lossy else _lossless(raw, coding, seen)
    np.copyto(mask.labels, undrawn, where=transparent, casting="unsafe")
    np.copyto(mask.labels, UNLABELLED, where=missing, casting="unsafe")
    return replace(mask, has_undrawn=bool(transparent.any()))


def read_board_mask(path: Location) -> np.ndarray:
    """True on the board. Half of the brightest value is the threshold, since JPEG blurs edges."""
    raw = open_mask(path)
    bands = [np.nan_to_num(band) for band in raw.values.transpose(2, 0, 1)]
    brightness = np.maximum.reduce(bands)
    if raw.transparent is None:
        return brightness > brightness.max() / 2
    return ~raw.transparent & (brightness >= brightness[~raw.transparent].max(initial=0) / 2)


def open_mask(path: Location) -> RawCube:
    """The file at `path`, if it has the bands and the size of a mask."""
    raw = read_raw(path, Reading(), bands=1)
    if raw.values.shape[2] not in (1, 3):
        raise FusionError(f"{raw.name} has {raw.values.shape[2]} bands, but a mask has one.")
    if raw.values[..., 0].size > MAX_PIXELS:
        raise FusionError(f"{raw.name} has over {MAX_PIXELS:,} pixels, the limit for a mask.")
    return raw


def _unseen(raw: RawCube, coding: Coding) -> tuple[np.ndarray, np.ndarray]:
    """Where nothing is drawn, and where the file says that the label is not known."""
    values = raw.values if raw.palette_indices is None else raw.palette_indices[..., None]
    missing = np.zeros(values.shape[:2], bool)
    transparent = missing.copy() if raw.transparent is None else raw.transparent.copy()
    if raw.alpha is not None:  # What a soft brush or eraser leaves at its rim cannot be seen.
        transparent |= raw.alpha <= raw.alpha.max() / 10
    if values.dtype.kind == "f":
        missing |= np.isnan(values).any(2)
    if raw.no_data is not None:
        is_no_data = (values == raw.no_data).all(2)
        transparent &= ~is_no_data
        if raw.no_data not in coding.values and (raw.no_data,) * 3 not in coding.colours:
            missing |= is_no_data
    return transparent & ~missing, missing


@dataclass(frozen=True, eq=False)
class _Meaning:
    """One way to understand a mask: a number for each pixel, and the label of each number."""

    numbers: np.ndarray
    known: Mapping[int, int]
    is_colour: bool = False


def _lossless(raw: RawCube, coding: Coding, seen: np.ndarray) -> Mask:
    meanings = list(_meanings(raw, coding, seen))
    if not meanings:
        raise FusionError(
            f"{raw.name} is a mask in colour. Give each class its colour in dataset.yaml, "
            "as in `classes: {others: black, ic: '#ff0000'}`."
        )
    for meaning in meanings:
        labels, found = _look_up(meaning.numbers, meaning.known)
        if (seen & ~found).any():
            continue
        if coding.edges == "smoothed":
            return _without_edges(labels, found, len(meaning.known))
        if raw.palette_indices is not None:
            return Mask(labels, palette=_palette(raw, labels, seen))
        return Mask(labels, is_numbered=not meaning.is_colour)

    meaning = meanings[0]
    labels, found = _look_up(meaning.numbers, meaning.known)
    strays = seen & ~found
    whole = strays & plateaus(meaning.numbers)
    if whole.any() or coding.edges == "exact":
        raise _strays(raw.name, meaning, whole if whole.any() else strays)
    is_blended = len(np.unique(meaning.numbers[strays])) >= _LEAST_BLENDS and strays.mean() < 0.5
    if coding.edges == "smoothed" or (is_blended and lie_between_classes(labels, strays)):
        return _without_edges(labels, found, len(meaning.known))
    advice = " If the masks were resized or drawn with a soft brush, add `mask_edges: smoothed`."
    raise _strays(raw.name, meaning, strays, advice)


def _meanings(raw: RawCube, coding: Coding, seen: np.ndarray) -> Iterator[_Meaning]:
    """The ways that may apply, the likeliest first."""
    values, indices = raw.values, raw.palette_indices
    if coding.colours and (values.shape[2] == 3 or not coding.values):
        known = {(r << 16) + (g << 8) + b: label for (r, g, b), label in coding.colours.items()}
        red, green, blue = _colours(raw).transpose(2, 0, 1).astype(np.int32)
        yield _Meaning((red << 16) + (green << 8) + blue, known, is_colour=True)
    if not coding.values:
        return

    grey = values[..., 0]
    is_grey = not any((seen & (grey != values[..., b])).any() for b in range(1, values.shape[2]))
    if indices is None or not is_grey:
        if is_grey or indices is not None:
            yield _Meaning(grey if indices is None else indices, coding.values)
        return

    _, firsts = np.unique(indices[seen], return_index=True)
    shown = grey[seen][firsts].astype(int)
    classes = [label for label in coding.values.values() if label != UNLABELLED]
    is_two_tone = (len(classes) == 2 or values.shape[2] == 1) and indices.max() == 1
    if not (is_two_tone and coding.values.get(shown.max(initial=0)) == UNLABELLED):
        yield _Meaning(grey, coding.values)
    if (np.diff(shown) >= _LEAST_SHOWN_GAP).all():
        yield _Meaning(indices, coding.values)


def _lossy(raw: RawCube, coding: Coding, seen: np.ndarray) -> Mask:
    codes = {(value,) * 3: label for value, label in coding.values.items()} | dict(coding.colours)
    gap = min((np.abs(np.subtract(*pair)).max() for pair in combinations(codes, 2)), default=255)
    if gap < _LEAST_LOSSY_GAP:
        raise FusionError(
            f"{raw.name} has lossy compression such as JPEG's, which turns values as close as "
            "these classes' into one another. Export the masks again as PNG. If they show black "
            "and white, write `classes: {others: 0, part: 255}`."
        )
    colours, reach = np.ascontiguousarray(_colours(raw)), min(gap // 3, 60)
    labels, found = np.zeros(seen.shape, np.uint8), np.zeros(seen.shape, bool)
    for code, label in codes.items():
        near = cv2.inRange(colours, np.subtract(code, reach), np.add(code, reach)) > 0
        labels[near] = label
        found |= near
    strays = seen & ~found
    if (whole := strays & plateaus(strays.view(np.uint8), 9)).any():
        colour = bytes(np.median(colours[whole], axis=0).astype(np.uint8)).hex()
        raise FusionError(
            f"{raw.name} has lossy compression such as JPEG's, and a colour near #{colour} that "
            "no class has. Export the masks again as PNG, or add it to `classes` or to `ignore`."
        )
    mask = _without_edges(labels, found, len(codes))
    if len(codes) > 2:  # Colour is kept at half the resolution, so a sliver takes its neighbour's.
        labels[~is_flat(labels, 3)] = UNLABELLED
    return mask


def _without_edges(labels: np.ndarray, found: np.ndarray, codes: int) -> Mask:
    """Among three codes or more, a blend of two may equal the third."""
    labels[~found] = UNLABELLED
    if codes > 2:
        labels[~plateaus(labels)] = UNLABELLED
    return Mask(labels, is_blended=True)


def _colours(raw: RawCube) -> np.ndarray:
    rgb = np.broadcast_to(raw.values, (*raw.values.shape[:2], 3))
    if rgb.dtype == np.uint8:
        return rgb
    return np.rint(np.nan_to_num(rgb) * (255 / raw.divisor)).clip(0, 255).astype(np.uint8)


def _palette(raw: RawCube, labels: np.ndarray, seen: np.ndarray) -> dict[str, int]:
    assert raw.palette_indices is not None
    used = np.flatnonzero(np.bincount(raw.palette_indices[seen]))
    places = [((raw.palette_indices == index) & seen).argmax() for index in used]
    colours = _colours(raw)[np.unravel_index(np.array(places, int), seen.shape)]
    pairs = zip(colours, labels.ravel()[places].tolist(), strict=True)
    return {f"#{bytes(colour).hex()}": label for colour, label in pairs}


def _look_up(numbers: np.ndarray, known: Mapping[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and where there is one."""
    labels, found = np.zeros(numbers.shape, np.uint8), np.zeros(numbers.shape, bool)
    for number, label in known.items():
        here = numbers == number
        found |= here
        labels += here.view(np.uint8) * np.uint8(label)
    return labels, found


def _strays(name: str, meaning: _Meaning, strays: np.ndarray, advice: str = "") -> FusionError:
    numbers = np.unique(meaning.numbers[strays])
    listed = ", ".join(f"#{n:06x}" if meaning.is_colour else f"{n:g}" for n in numbers[:5])
    listed += " and more" * (numbers.size > 5)
    if meaning.is_colour:
        cause = f"holds the colour {listed}, which no class has"
    else:
        cause = f"holds {listed}, but the classes' values are {', '.join(map(str, meaning.known))}"
    return FusionError(
        f"{name} {cause}. Correct the mask, or in dataset.yaml add that to `classes` or to "
        f"`ignore`.{advice}"
    )
