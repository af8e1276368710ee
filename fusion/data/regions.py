"""Cut one scene's labelled ground into regions, and set whole regions aside.

Neighbouring pixels are near copies of each other. So a region, and never a pixel, is the unit
that is dealt to a split or a fold, and that counts as one piece of evidence in an interval.
"""

from collections.abc import Iterator
from itertools import chain, product

import cv2
import numpy as np

from registry import UNLABELLED, FusionError

REGIONS = 64
"""Blocks are the largest of which this many hold labels."""
SMALLEST_BLOCK = 12
LARGEST_PATCH = 1 / 8
DEALT_PATCH = 1 / 3
"""A patch with more of its class is dealt in blocks, or the class would be split unevenly."""
DRAWS = 1000
MOST_CLUMPS = 10
"""Ground is set aside in up to this many clumps, since every edge costs a margin."""
ENOUGH = 0.1
"""A class with a smaller share of its pixels on one side of a split is cut anew."""
SAMPLED_PIXELS = 200_000


def regions_of(labels: np.ndarray, of_class: float = 1) -> np.ndarray:
    """Number the regions from 1, with 0 for unlabelled pixels.

    A region is a square block's labelled pixels. A connected patch of one class stays whole, in
    the block of its centre, unless it holds over `LARGEST_PATCH` of the labels, or over the share
    `of_class` of its own class.
    """
    labelled = labels != UNLABELLED
    side = _block_side(labelled)
    largest = LARGEST_PATCH * np.count_nonzero(labelled)
    across = labels.shape[1] // side + 1
    rows, columns = (np.arange(length, dtype=np.int32) // side for length in labels.shape)
    blocks = rows[:, None] * across + columns

    for class_ in classes_of(labels):
        members = labels == class_
        _, patches, boxes, centres = cv2.connectedComponentsWithStats(members.view(np.uint8))
        homes = (centres[1:] // side).astype(np.int32) @ np.array([1, across], np.int32)
        areas = boxes[1:, cv2.CC_STAT_AREA]
        homes[areas > min(largest, of_class * areas.sum())] = -1
        home = homes[patches[members] - 1]
        blocks[members] = np.where(home < 0, blocks[members], home)

    is_used = np.zeros((rows[-1] + 1) * across, bool)
    is_used[blocks[labelled]] = True
    return np.cumsum(is_used, dtype=np.uint16)[blocks] * labelled


def classes_of(labels: np.ndarray) -> np.ndarray:
    """The classes that some pixel has."""
    return np.flatnonzero(_histogram(labels)[:UNLABELLED])


def only(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The same labels, with every pixel that is not `kept` unlabelled."""
    return np.where(kept, labels, np.uint8(UNLABELLED))


def grown(mask: np.ndarray, margin: int) -> np.ndarray:
    """The pixels within `margin` rows and columns of the mask."""
    square = np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)
    return cv2.dilate(mask.view(np.uint8), square).view(bool)


def is_scattered(mask: np.ndarray) -> bool:
    """Whether most pixels were picked singly: few lie in a filled square of 2 × 2."""
    filled = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    return bool(2 * np.count_nonzero(filled) < np.count_nonzero(mask))


def set_aside(labels: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Whole regions, in a few clumps, that hold about `share` of each class.

    Of many draws, the one is kept that shares the classes most evenly, the large ones above all.
    """
    regions = regions_of(labels, DEALT_PATCH)
    counts, centres = _contents(regions, labels)
    shares, sizes = counts / counts.sum(0), counts.sum(1) / counts.sum()

    def draw() -> np.ndarray:
        seeds = random.choice(centres, random.integers(MOST_CLUMPS) + 1)
        order = np.abs(centres[:, None] - seeds).max(2).min(1).argsort(kind="stable")
        return order[: max(np.searchsorted(sizes[order].cumsum(), share, "right"), 1)]

    def unevenness(taken: np.ndarray) -> float:
        return np.square(shares[taken].sum(0) - share) @ np.sqrt(counts.sum(0))

    return np.isin(regions, min((draw() for _ in range(DRAWS)), key=unevenness) + 1)


def fold_of(labels: np.ndarray, count: int, index: int) -> np.ndarray:
    """One of `count` sets of whole regions, over which each class is spread as evenly as found."""
    regions, random = regions_of(labels, DEALT_PATCH), np.random.default_rng(0)
    counts, _ = _contents(regions, labels)
    if len(counts) < count:
        raise FusionError(f"{len(counts)} regions of the scene are too few for {count} folds.")
    shares = counts / counts.sum(0)

    def unevenness(deal: np.ndarray) -> float:
        return np.square(np.eye(count)[deal].T @ shares).sum()

    deal = min((random.permutation(len(shares)) % count for _ in range(DRAWS)), key=unevenness)
    return np.isin(regions, np.flatnonzero(deal == index) + 1)


def with_every_class(labels: np.ndarray, held: np.ndarray, share: float, margin: int) -> np.ndarray:
    """`held`, changed so that each class has pixels in it, and pixels beyond its margin.

    A class that lies almost wholly on one side is cut in two. One that is too small to span
    the margin is left out of `held`, so that it can at least be learned.
    """
    classes = classes_of(labels)
    enough = ENOUGH * _histogram(labels)[classes]

    def sides(held: np.ndarray) -> np.ndarray:
        """For training and for `held`, how much of enough pixels each class has, up to 1."""
        counts = [_histogram(labels, own)[classes] for own in (~grown(held, margin), held)]
        return np.minimum(counts / enough, 1)

    def merit(held: np.ndarray) -> tuple[float, ...]:
        found = sides(held)
        return *np.count_nonzero(found, 1), np.sqrt(found).sum()

    # Twice, since cutting one class can make room for another.
    for place, class_ in [*enumerate(classes)] * 2:
        if sides(held)[:, place].min() < 1:
            held = max(chain([held], _cuts(labels == class_, held, share, margin)), key=merit)
    return held


def ends_of_regions(labels: np.ndarray, share: float) -> np.ndarray:
    """The lowest rows of each class in each region, up to `share` of its pixels there."""
    places = np.flatnonzero(labels != UNLABELLED)
    keys = regions_of(labels).flat[places].astype(np.int32) * 256 + labels.flat[places]
    order, sizes = keys.argsort(kind="stable"), np.bincount(keys)
    taken = np.zeros(labels.shape, bool)
    for stop, size in zip(sizes.cumsum()[sizes > 0], sizes[sizes > 0], strict=True):
        taken.flat[places[order[stop - int(share * size) : stop]]] = True
    return taken


def _cuts(members: np.ndarray, held: np.ndarray, share: float, margin: int) -> Iterator[np.ndarray]:
    """`held` with one end of the members in it and the other clear of it, best first."""
    places = np.nonzero(members)

    def where(chosen: np.ndarray) -> np.ndarray:
        mask = np.zeros_like(members)
        mask[places] = chosen
        return mask

    lines = [sign * along for along in sorted(places, key=np.ptp)[::-1] for sign in (1, -1)]
    for own_share, line in product((share, 0), lines):
        cut = np.quantile(line, own_share, method="lower")
        if (line > cut + margin).any():
            beyond = line > cut + margin if own_share else line == line.max()
            yield (held | where(line <= cut)) & ~grown(where(beyond), margin)
    yield held & ~grown(members, margin)


def _histogram(labels: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    mask = None if where is None else where.view(np.uint8)
    return cv2.calcHist([labels], [0], mask, [256], [0, 256]).ravel()


def _block_side(labelled: np.ndarray) -> int:
    places = np.flatnonzero(labelled)
    rows, columns = np.divmod(places[:: len(places) // SAMPLED_PIXELS | 1], labelled.shape[1])
    side = max(*labelled.shape, SMALLEST_BLOCK)
    while side > SMALLEST_BLOCK:
        if len(np.unique(rows // side * labelled.shape[1] + columns // side)) >= REGIONS:
            break
        side = max(side * 9 // 10, SMALLEST_BLOCK)
    return side


def _contents(regions: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each region's pixels of each class that is present, and its centre."""
    count = int(regions.max()) + 1
    counts, sums = np.zeros((count, 256)), np.zeros((count, 2))
    for row in np.flatnonzero(regions.any(1)):
        own = regions[row]
        np.add.at(counts, (own, labels[row]), 1)
        sums[:, 0] += row * np.bincount(own, minlength=count)
        sums[:, 1] += np.bincount(own, np.arange(len(own)), count)
    counts = counts[1:, counts[1:].any(0)]
    return counts, sums[1:] / counts.sum(1, keepdims=True)
