"""How boxes are written into a network's cells, and read back.

Each cell has one slot or, with anchors, one for each. A slot's channels are a logit for each class,
one for there being an object, the offset of its centre, and the logarithm of its size. Offset and
size are in units of the slot's own size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fusion.io.boxes import Boxes
from registry import UNLABELLED

BOX_CHANNELS = 5
LARGEST_LOG = 7
SCALES = 3
"""Anchors are dealt, smallest first, to every cell, every second cell and every fourth."""
FREE_SIDE = 5
"""The size, in cells, that the anchor-free slot starts from."""
ANCHOR_FIT = 2.5
"""A box goes to every anchor whose sides are within this factor of its own, and to the nearest."""
SPREAD = (0.6, 2.0)
"""The limits, in a slot's steps, of a peak's deviation, which is an eighth of the box's side."""
NEAR = 0.15
CLASS_CELLS = 6
"""So many cells of each box learn its class, so that a large box counts as a small one does."""


class Target(IntEnum):
    """What training wants of a slot."""

    COUNTS = 0
    PEAK = 1
    SHARE = 2
    """Its part in its box, which has 1 to give."""
    LABEL = 3
    X, Y, WIDTH, HEIGHT = 4, 5, 6, 7


@dataclass(frozen=True, eq=False)
class BoxCoder:
    """`sizes` are (slots, 2) pixels. A slot is in use in every `steps`-th row and column."""

    cell: int
    sizes: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, anchors: Sequence[Sequence[float]] | None, cell: int) -> "BoxCoder":
        if not anchors:
            return cls(cell, np.full((1, 2), float(FREE_SIDE * cell)), np.ones(1, int))
        return cls(cell, np.array(anchors), 2 ** (np.arange(len(anchors)) * SCALES // len(anchors)))

    def middles(self, slot: int, indices: np.ndarray) -> np.ndarray:
        """In pixels, the middles of a slot's squares."""
        return (indices + 0.5) * self.steps[slot] * self.cell

    def targets(self, boxes: Boxes, counts: np.ndarray) -> np.ndarray:
        """(rows, columns, slots, fields) for a crop, whose cells count where `counts` is true."""
        targets = np.zeros((*counts.shape, len(self.steps), len(Target)), np.float32)
        targets[..., Target.LABEL] = UNLABELLED
        for slot, step in enumerate(self.steps):
            targets[::step, ::step, slot, Target.COUNTS] = counts[::step, ::step]
        if not len(boxes):
            return targets

        misfit = np.abs(np.log(boxes.sizes[:, None] / self.sizes)).max(2)
        fits = (misfit < np.log(ANCHOR_FIT)) | (misfit == misfit.min(1, keepdims=True))
        for slot, step in enumerate(self.steps):
            if fits[:, slot].any():
                parts = 1 / fits[fits[:, slot]].sum(1)
                self._write(targets[::step, ::step, slot], slot, boxes[fits[:, slot]], parts)
        return targets

    def _write(self, targets: np.ndarray, slot: int, boxes: Boxes, parts: np.ndarray) -> None:
        """Give each square to the box whose peak is highest there."""
        pitch, centres, sizes = self.steps[slot] * self.cell, boxes.centres, boxes.sizes
        spreads = (sizes / 8).clip(SPREAD[0] * pitch, SPREAD[1] * pitch)
        ys, xs = (self.middles(slot, np.arange(count)) for count in targets.shape[:2])
        across, down = (
            np.square((middles - centres[:, axis, None]) / spreads[:, axis, None]) / 2
            for axis, middles in enumerate((xs, ys))
        )
        across, down = (np.exp(d.min(1, keepdims=True) - d, dtype="f4") for d in (across, down))
        peaks = down[:, :, None] * across[:, None]
        targets[..., Target.PEAK] = highest = peaks.max(0)

        rows, columns = np.nonzero(highest > NEAR)
        owners, heights = peaks[:, rows, columns].argmax(0), highest[rows, columns]
        order = np.lexsort((-heights, owners))
        rows, columns, owners, heights = rows[order], columns[order], owners[order], heights[order]
        rank = np.arange(len(owners)) - np.searchsorted(owners, owners)
        offsets = centres[owners] - np.column_stack([xs[columns], ys[rows]])
        targets[rows, columns] = np.column_stack(
            [
                np.ones(len(owners)),
                heights,
                heights / np.bincount(owners, heights)[owners] * parts[owners],
                np.where(rank < CLASS_CELLS, boxes.labels[owners], UNLABELLED),
                offsets / self.sizes[slot],
                np.log(sizes[owners] / self.sizes[slot]),
            ]
        )

    def corners(
        self, slot: int, rows: np.ndarray, columns: np.ndarray, found: np.ndarray
    ) -> np.ndarray:
        """(..., 4) corners from the last four channels, (..., 4), of these squares."""
        middles = self.middles(slot, np.stack([columns, rows], -1))
        centres = middles + found[..., :2] * self.sizes[slot]
        halves = np.exp(found[..., 2:].clip(-LARGEST_LOG, LARGEST_LOG)) * self.sizes[slot] / 2
        return np.concatenate([centres - halves, centres + halves], -1)


def fitted_anchors(sizes: np.ndarray, count: int) -> list[list[float]]:
    """k-means of (n, 2) sizes, smallest first. On logarithms, so that small parts count alike."""
    from sklearn.cluster import KMeans

    logarithms = np.log(sizes)
    distinct = len(np.unique(logarithms, axis=0))
    means = KMeans(min(count, distinct), n_init=5, random_state=0).fit(logarithms).cluster_centers_
    means = np.resize(means, (count, 2))
    return np.exp(means[np.argsort(means.sum(1))]).round(1).clip(0.1).tolist()


def sides_found(crop: int | None, reductions: Sequence[int], reduction: int) -> tuple[float, float]:
    """The limits of a box's longer side, in a reduced scene's pixels, that are left to it.

    Each reduction answers for the boxes that fit well in a training crop. Neighbours overlap.
    """
    largest = 0.7 * (crop or np.inf)
    finer = [other for other in reductions if other < reduction]
    least = largest * max(finer) / reduction / 2 if finer else 0
    return least, largest if reduction < max(reductions) else np.inf
