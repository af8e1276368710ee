"""Single labelled pixels of the training samples, for a model that looks at one at a time."""

from collections.abc import Iterator

import numpy as np

from fusion.data.selection import Selection
from fusion.data.view import nearest, pixel_windows
from fusion.io.raster import strips
from fusion.recipe.schema import Recipe
from fusion.tasks.outputs import Examples

PIXELS_AT_ONCE = 2**16


def sampled_pixels(selection: Selection, recipe: Recipe) -> Iterator[Examples]:
    """Up to `train.samples`, of which the share `train.focus` is dealt equally to the classes."""
    samples, classes = selection.boards("train"), len(selection.store.classes)
    counts = sum(np.bincount(selection.labels(b).ravel(), minlength=256) for b in samples)
    present = np.flatnonzero(np.asarray(counts)[:classes])
    own, focus = np.asarray(counts)[present], recipe.train.focus
    chances = np.zeros(256)
    chances[present] = recipe.train.samples * (focus / len(own) / own + (1 - focus) / own.sum())

    random = np.random.default_rng(recipe.seed)
    for sample in samples:
        view = selection.view(sample)
        labels = nearest(selection.labels(sample), view.shape)
        for rows in strips(*view.shape, PIXELS_AT_ONCE):
            taken = random.random(labels[rows].shape) < chances[labels[rows]]
            if taken.any():
                values = view.read(rows, slice(0, view.shape[1])).values
                windows = {
                    n: pixel_windows(v, len(v) // len(taken))[taken] for n, v in values.items()
                }
                yield Examples(windows, view.gains, labels[rows][taken])
