"""Check the parts that were found against a list of those that should be there."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import cv2
import numpy as np

from fusion.io.annotations import number_in
from fusion.io.boxes import Boxes
from fusion.io.spreadsheets import DELIMITERS, read_rows
from fusion.tasks.visualisation import outlined
from registry import FusionError, unknown

MAX_PARTS = 50_000
TITLE_LINES = 30
SLACK = 0.25
"""A position may lie outside its part's box by this share of the box's side."""
COLOURS = {
    "present": (60, 220, 90),
    "wrong": (255, 170, 0),
    "missing": (255, 40, 40),
    "unexpected": (220, 90, 255),
}
_COLUMNS = {
    "designator": ("designator", "ref", "refdes", "reference"),
    "x": ("x", "posx", "midx", "centerx", "centrex"),
    "y": ("y", "posy", "midy", "centery", "centrey"),
    "class": ("class", "label", "type"),
}


@dataclass(frozen=True)
class Part:
    designator: str
    x: float
    y: float
    label: int


@dataclass(frozen=True)
class Finding:
    """An unexpected part has no designator, and a missing one has nothing that was found."""

    designator: str | None
    status: str
    expected: str | None
    x: float
    y: float
    found: str | None = None
    score: float | None = None
    x1: float | None = None
    y1: float | None = None
    x2: float | None = None
    y2: float | None = None


def read_parts(path: Path, classes: Sequence[str], shape: tuple[int, int]) -> list[Part]:
    """A table with a header, whose positions are the parts' centres in the picture's pixels."""
    delimiter, rows, places = _table(path)
    if len(rows) > MAX_PARTS:
        raise FusionError(f"{path} has over {MAX_PARTS:,} parts, which is the limit.")

    labels = {_plain(name): label for label, name in enumerate(classes)}
    labels |= {name: label for label, name in enumerate(classes)}
    parts = []
    for number, row in rows:
        where = f"{path}, line {number},"
        designator, *position, name = (row[at] if at < len(row) else "" for at in places)
        x, y = (_coordinate(text, delimiter, where) for text in position)
        if (label := labels.get(name, labels.get(_plain(name)))) is None:
            raise FusionError(f"{path}, line {number}: {unknown('class', name, classes)}")
        if not (0 <= x <= shape[1] and 0 <= y <= shape[0]):
            raise FusionError(
                f"{where} puts {designator} at {x:g}, {y:g}, outside the picture of {shape[1]} x "
                f"{shape[0]}. Give pixels from its top left corner."
            )
        parts.append(Part(designator, x, y, label))
    for designator, count in Counter(part.designator for part in parts).most_common(1):
        if count > 1:
            raise FusionError(f"{path} lists {designator!r} {count} times. Keep one.")
    return parts


def _table(path: Path) -> tuple[str, list[tuple[int, list[str]]], list[int]]:
    """The delimiter, the rows under the header, and each column's place. Titles may precede."""
    unreadable = None
    for delimiter in DELIMITERS:
        try:
            rows = [(number, row) for number, row in read_rows(path, delimiter) if any(row)]
        except FusionError as error:
            unreadable = error
            continue
        for at, (_, header) in enumerate(rows[:TITLE_LINES], 1):
            names = [re.sub(r"[(\[](px|pixels?)[)\]]|[^a-z]", "", cell.lower()) for cell in header]
            places = [[names.index(n) for n in own if n in names] for own in _COLUMNS.values()]
            if all(places):
                body = [(number, row) for number, row in rows[at:] if row != header]
                return delimiter, body, [first for first, *_ in places]
    raise unreadable or FusionError(
        f"{path} has no header that names the columns {', '.join(_COLUMNS)}."
    )


def _plain(text: str) -> str:
    return normalize("NFKC", text).casefold()


def _coordinate(text: str, delimiter: str, where: str) -> float:
    text = re.sub(r"(?<=\d)[ '](?=\d{3})", "", _plain(text))  # As in 1 200.
    if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+|\d{1,3}(\.\d{3})+,\d+", text):
        text = re.sub(r"[,.](?=.*[,.])", "", text)
    marks = "," if delimiter == "," else ",."
    if re.fullmatch(rf"[1-9]\d?[{marks}]\d{{3}}", text):
        raise FusionError(
            f"{where} has {text}, whose mark may stand for thousands or for decimals. "
            "Write it with no thousands mark, or with fewer decimals."
        )
    return number_in(text.replace(",", "."), where)


def check_placement(parts: Sequence[Part], boxes: Boxes, classes: Sequence[str]) -> list[Finding]:
    """Pair each part with one box over its position: of its own class if any, then the nearest."""
    offers, centres, sizes = [], boxes.centres, boxes.sizes
    for index, part in enumerate(parts):
        distances = (np.abs(centres - (part.x, part.y)) / sizes).max(1)
        for box in np.flatnonzero(distances <= 0.5 + SLACK).tolist():
            offers.append((boxes.labels[box] != part.label, distances[box], index, box))
    box_of: dict[int, int] = {}
    free = set(range(len(boxes)))
    for *_, index, box in sorted(offers):
        if index not in box_of and box in free:
            box_of[index] = box
            free.remove(box)

    def found(box: int) -> tuple:
        score = float(np.asarray(boxes.scores)[box])
        return classes[boxes.labels[box]], score, *boxes.corners[box].round(2).tolist()

    findings = []
    for index, part in enumerate(parts):
        own = found(box_of[index]) if index in box_of else ()
        expected = classes[part.label]
        status = "missing" if not own else "present" if own[0] == expected else "wrong"
        findings.append(Finding(part.designator, status, expected, part.x, part.y, *own))
    for box in sorted(free):
        x, y = centres[box].round(2).tolist()
        findings.append(Finding(None, "unexpected", None, x, y, *found(box)))
    return findings


def drawn(picture: np.ndarray, findings: Sequence[Finding], shape: tuple[int, int]) -> np.ndarray:
    """Boxes in the colour of their status, a cross for a missing part, and each fault's name."""
    boxed = [one for one in findings if one.found]
    boxes = Boxes.from_rows([(one.x1, one.y1, one.x2, one.y2, 0) for one in boxed])
    colours = np.array([COLOURS[one.status] for one in boxed])
    picture = outlined(picture, boxes.scaled(shape, picture.shape[:2]), colours)

    size = max(max(picture.shape) // 90, 10)
    for one in (one for one in findings if one.status != "present"):
        x, y = (round(value * len(picture) / shape[0]) for value in (one.x, one.y))
        if one.status == "missing":
            cv2.drawMarker(picture, (x, y), COLOURS["missing"], cv2.MARKER_TILTED_CROSS, size, 2)
        text = f"{one.designator or one.found} {one.status}"
        (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size / 32, 1)
        left, base = max(min(x + size, picture.shape[1] - width), 0), max(y, height)
        cv2.rectangle(picture, (left, base - height), (left + width, base + below), (0, 0, 0), -1)
        font = cv2.FONT_HERSHEY_SIMPLEX, size / 32, COLOURS[one.status], 1, cv2.LINE_AA
        cv2.putText(picture, text, (left, base), *font)
    return picture
