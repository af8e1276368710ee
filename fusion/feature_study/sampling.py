"""Windows of a board's chequered grid, how much of each is component, and their features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fusion.data.selection import Selection
from registry import UNLABELLED
from registry.feature import Extractor

GATHERED_VALUES = 2**23


@dataclass(frozen=True)
class Places:
    """`cells` are (n, 2) rows and columns in units of the window."""

    board: str
    size: int
    cells: np.ndarray
    coverage: np.ndarray


def component_mask(selection: Selection, board: str, wanted: Sequence[int]) -> np.ndarray:
    """1 on the components of the wanted box classes, 0 elsewhere, and 255 where nothing counts."""
    store = selection.store
    if not store.has_boxes:
        meanings = np.zeros(256, np.uint8)
        meanings[np.add(wanted, len(store.classes) - len(store.box_classes))] = 1
        meanings[UNLABELLED] = UNLABELLED
        return cv2.LUT(selection.labels(board), meanings)

    valid, boxes = selection.valid(board), store.boxes(board)
    mask = np.zeros(valid.shape, np.uint8)
    for value, labels in ((UNLABELLED, [UNLABELLED]), (1, wanted)):
        for x1, y1, x2, y2 in boxes.corners[np.isin(boxes.labels, labels)].round().astype(int):
            mask[y1:y2, x1:x2] = value
    mask[~valid] = UNLABELLED
    return mask


def sample(board: str, mask: np.ndarray, sizes: Sequence[int], count: int) -> list[Places]:
    """At each size, up to `count` labelled windows. All sizes look at the same random points."""
    points = np.random.default_rng(0).integers(mask.shape, size=(count, 2))
    covered, unlabelled = (cv2.integral((mask == v).view(np.uint8)) for v in (1, UNLABELLED))
    found = []
    for size in sizes:
        grid = np.array(mask.shape) // size
        cells = every_cell(grid) if grid.prod() <= count else np.unique(points // size, axis=0)
        cells = cells[(cells < grid).all(1)]
        cells = cells[_sums(unlabelled, cells, size) == 0]
        found.append(Places(board, size, cells, _sums(covered, cells, size) / size**2))
    return found


def every_cell(grid: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.indices(tuple(grid)).reshape(2, -1).T


def _sums(integral: np.ndarray, cells: np.ndarray, size: int) -> np.ndarray:
    (top, left), (bottom, right) = cells.T * size, (cells.T + 1) * size
    return (
        integral[bottom, right]
        - integral[top, right]
        - integral[bottom, left]
        + integral[top, left]
    )


def describe(
    selection: Selection, extractors: Mapping[str, Extractor], places: Sequence[Places]
) -> np.ndarray:
    """A row for each cell, in order. Only a few windows at a time leave the store's memory map."""
    tables = []
    for name, extract in extractors.items():
        gain = 1 / selection.store.preparation.modalities[name].divisor
        tables.append(np.vstack([extract(own, gain) for own in _windows(selection, name, places)]))
    return np.hstack(tables)


def _windows(selection: Selection, name: str, places: Sequence[Places]) -> Iterator[np.ndarray]:
    """Small boards share a stack, since each call of a family has a fixed cost."""
    waiting: list[np.ndarray] = []
    for own in places:
        scene = selection.scene(own.board, [name])
        values = scene.read(slice(0, scene.shape[0]), slice(0, scene.shape[1])).values[name]
        rows, columns = (side // own.size for side in scene.shape)
        side = own.size * len(values) // scene.shape[0]
        shape = (rows, side, columns, side, values.shape[2])
        grid = values[: rows * side, : columns * side].reshape(shape)
        step = max(GATHERED_VALUES // (side**2 * values.shape[2]), 1)
        for cells in np.split(own.cells, range(step, len(own.cells), step)):
            waiting.append(grid[cells[:, 0], :, cells[:, 1]])
            if sum(map(len, waiting)) >= step:
                yield np.concatenate(waiting)
                waiting = []
    if waiting:
        yield np.concatenate(waiting)
