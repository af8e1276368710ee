"""A sample of a split's labelled pixels, as a table."""

from dataclasses import dataclass

import numpy as np

from fusion.data.selection import Selection
from fusion.data.view import pixel_windows
from fusion.io.raster import strips
from registry import UNLABELLED, FusionError

FEWEST_OF_A_CLASS = 40
"""A rare class gets this many training pixels, if it has them."""
SQUARE = 6
"""The side, in pixels, of the squares that are dealt in turn to the two halves."""
MANY_SAMPLES = 8
PIXELS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Pixels:
    """One row for each pixel.

    Attributes:
        values: By modality, its channels. One that is finer than the frame gives their means over
            the pixel and, if it is a picture, their deviations too.
        labels: The classes.
        groups: The object or the region that the pixel lies in.
        colours: 0 or 1, as on a chessboard, or by sample when there are many.
    """

    values: dict[str, np.ndarray]
    labels: np.ndarray
    groups: np.ndarray
    colours: np.ndarray

    def halves(self) -> np.ndarray:
        """A mask of half of each class, with neighbours on the same side where that is possible."""
        first = np.zeros(len(self.labels), bool)
        for class_ in np.unique(self.labels):
            members = np.flatnonzero(self.labels == class_)
            first[members[self.colours[members].argsort(kind="stable")[: len(members) // 2]]] = True
        return first


def sampled(selection: Selection, split: str, count: int, seed: int) -> Pixels:
    """About `count` random pixels, or all if there are fewer. Only they are read from the cube.

    Args:
        selection: The store and its split.
        split: train, val or test.
        count: How many pixels are wanted.
        seed: Of the draw.
    """
    samples, random = selection.boards(split), np.random.default_rng(seed)
    sizes = np.sum([np.bincount(selection.labels(s).ravel(), minlength=256) for s in samples], 0)
    sizes[UNLABELLED] = 0
    chances = np.full(256, count / max(sizes.sum(), 1))
    if split == "train":
        chances = np.maximum(chances, FEWEST_OF_A_CLASS / np.maximum(sizes, 1))
    chances[UNLABELLED] = 0

    parts = []
    for number, sample in enumerate(samples):
        labels = selection.labels(sample)
        is_taken = random.random(labels.shape, np.float32) < chances[labels]
        if not is_taken.any():
            continue
        rows, columns = places = np.nonzero(is_taken)
        groups = np.empty(len(rows), object)
        for region in selection.regions(sample):
            groups[selection.labels(region)[places] != UNLABELLED] = selection.store.group(region)
        colours = rows // SQUARE + columns // SQUARE
        if len(samples) >= MANY_SAMPLES:
            colours[:] = number
        values = _values(selection, sample, is_taken)
        parts.append(Pixels(values, labels[places], groups, colours % 2))
    if not parts:
        raise FusionError(f"{selection.store.path} has no labelled pixel in {split!r}.")
    return Pixels(
        {name: np.vstack([part.values[name] for part in parts]) for name in selection.modalities},
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.groups for part in parts]),
        np.concatenate([part.colours for part in parts]),
    )


def _values(selection: Selection, sample: str, is_taken: np.ndarray) -> dict[str, np.ndarray]:
    view = selection.view(sample)
    found: dict[str, list[np.ndarray]] = {name: [] for name in selection.modalities}
    for rows in strips(*view.shape, PIXELS_AT_ONCE):
        if not is_taken[rows].any():
            continue
        for name, kept in view.read(rows, slice(0, view.shape[1])).values.items():
            modality = selection.modalities[name]
            windows = pixel_windows(kept, int(modality.scale))[is_taken[rows]].astype(np.float32)
            columns = [windows.mean((1, 2))]
            if modality.scale > 1 and modality.is_picture:
                columns.append(windows.std((1, 2)))
            found[name].append(np.hstack(columns))
    return {name: np.vstack(tables) for name, tables in found.items()}
