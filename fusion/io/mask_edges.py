"""Find where compression or smoothing has blended a mask, so that no class is made up."""

from collections.abc import Mapping

import cv2
import numpy as np

from registry import UNLABELLED

SIDE = 5
"""A label is beyond doubt where it fills a square of this side."""
_LINES = 256
_LEAST_SEAMS = 20
_SEAM_SHARE = 0.25


def is_flat(values: np.ndarray, side: int) -> np.ndarray:
    """True where the square of this `side` around a pixel has one of the `values` only."""
    values = values if values.dtype == np.uint8 else values.astype(np.float32)
    square = np.ones((side, side), np.uint8)
    return cv2.erode(values, square) == cv2.dilate(values, square)


def plateaus(values: np.ndarray, side: int = SIDE) -> np.ndarray:
    """True at each pixel that lies anywhere in a square of this `side` and one of the `values`."""
    centres = is_flat(values, side)
    centres[[0, -1]] = centres[:, [0, -1]] = False  # There the square is mostly off the picture.
    return cv2.dilate(centres.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def lie_between_classes(labels: np.ndarray, strays: np.ndarray) -> bool:
    """Whether nearly every pixel of no class has two different labels close by."""
    square = np.ones((2 * SIDE + 1, 2 * SIDE + 1), np.uint8)
    highest = cv2.dilate(np.where(strays, np.uint8(0), labels), square)
    lowest = cv2.erode(np.where(strays, np.uint8(255), labels), square)
    return (highest > lowest)[strays].mean() > 0.95


def seam_classes(labels: np.ndarray, values: Mapping[int, int]) -> tuple[int, ...]:
    """The classes that line the edges between a lower and a higher value, if many edges are so.

    Resizing with interpolation puts a seam of 1 between 0 and 2, and leaves no other trace.

    Args:
        labels: The mask.
        values: The label of each value in its file.
    """
    in_order = [label for _, label in sorted(values.items()) if label != UNLABELLED]
    if len(in_order) < 3:
        return ()
    ranks = np.full(256, -1, np.int16)
    ranks[in_order] = range(len(in_order))
    crossings = [_crossings(ranks[a[:: 1 + len(a) // _LINES]]) for a in (labels, labels.T)]
    soft, sharp = np.sum([found[:2] for found in crossings], axis=0)
    if soft < max(_LEAST_SEAMS, _SEAM_SHARE * (soft + sharp)):
        return ()
    return tuple(sorted({in_order[rank] for found in crossings for rank in found[2]}))


def _crossings(ranks: np.ndarray) -> tuple[int, int, list[int]]:
    """Along rows: how many edges pass through a seam, how many jump, and the seams' ranks."""
    line = np.pad(ranks, ((0, 0), (0, 1)), constant_values=-1).ravel()
    starts = np.flatnonzero(np.diff(line, prepend=-2))
    runs, lengths = line[starts].astype(int), np.diff(starts, append=line.size)
    before, after = np.roll(runs, 1), np.roll(runs, -1)
    is_between = ((runs - before) * (after - runs) > 0) & (np.minimum(before, after) >= 0)
    is_seam = is_between & (lengths < SIDE)

    bodies = np.flatnonzero(~is_seam)
    first, second = bodies[:-1], bodies[1:]
    shorter = np.minimum(lengths[first], lengths[second])
    # What is as wide as the runs beside it is a small field of its own, and no seam.
    is_edge = (shorter >= 3) & (starts[second] - starts[first + 1] < shorter)
    is_edge &= (np.minimum(runs[first], runs[second]) >= 0) & (abs(runs[first] - runs[second]) > 1)
    soft = first[is_edge & (second - first > 1)]
    return len(soft), int(is_edge.sum()) - len(soft), np.unique(runs[soft + 1]).tolist()
