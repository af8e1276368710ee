"""A scene in which some ground cannot be seen, so that training learns nothing of test pixels."""

from collections.abc import Mapping

import numpy as np

from fusion.data.view import pixel_windows
from fusion.store.reader import StoredScene
from fusion.store.scene import Window


class Cover:
    """Where a window's ground is hidden, and the visible pixel that is nearest to each place."""

    def __init__(self, hidden: np.ndarray) -> None:
        from scipy.ndimage import distance_transform_edt

        self.hidden = hidden
        self.nearest = distance_transform_edt(hidden, return_distances=False, return_indices=True)
        self.nearest = self.nearest.astype(np.uint16)


class Covered:
    """A `Scene` whose hidden pixels are invalid, and repeat the nearest visible pixel's values.

    Zeros would be a material that the scene does not hold, and would skew batch statistics.
    """

    def __init__(self, scene: StoredScene, cover: Cover) -> None:
        self.scene, self.cover = scene, cover

    @property
    def shape(self) -> tuple[int, int]:
        return self.scene.shape

    @property
    def gains(self) -> Mapping[str, float]:
        return self.scene.gains

    def read(self, rows: slice, columns: slice) -> Window:
        window, hidden = self.scene.read(rows, columns), self.cover.hidden[rows, columns]
        if not hidden.any():
            return window
        sources = tuple(self.cover.nearest[:, rows, columns][:, hidden])
        values = {}
        for name, whole in self.scene.arrays.items():
            scale = len(whole) // self.shape[0]
            values[name] = window.values[name].copy()
            pixel_windows(values[name], scale)[hidden] = pixel_windows(whole, scale)[sources]
        return Window(values, window.valid & ~hidden)
