"""Carry labels from one pixel grid to another."""

import numpy as np

from fusion.alignment.geometry import inverse
from fusion.alignment.transform import Lattice, Region, Transform
from fusion.io.raster import strips

_STRIP_PIXELS = 2**18
_LATTICE_STEP = 4


def warp_labels(
    labels: np.ndarray, transform: Transform, shape: tuple[int, ...], fill: int
) -> np.ndarray:
    """Give each pixel of a grid the label under its centre, or `fill` where there is none."""
    warped = np.full(shape[:2], fill, labels.dtype)
    for rows in strips(shape[0], shape[1], _STRIP_PIXELS):
        x, y = _places(transform, labels.shape, (rows, slice(0, shape[1])))
        seen = (np.abs(2 * x + 1 - labels.shape[1]) <= labels.shape[1]) & (
            np.abs(2 * y + 1 - labels.shape[0]) <= labels.shape[0]
        )
        row = y[seen].round().clip(0, labels.shape[0] - 1).astype(int)
        column = x[seen].round().clip(0, labels.shape[1] - 1).astype(int)
        warped[rows][seen] = labels[row, column]
    return warped


def _places(
    transform: Transform, source_shape: tuple[int, ...], window: Region
) -> tuple[np.ndarray, np.ndarray]:
    """The x and y in the source of each pixel of a window, NaN beyond the source's horizon."""
    if not transform.is_planar:
        lattice = Lattice(window, _LATTICE_STEP)
        places = transform.backward(lattice.points)
        return lattice.spread(places[:, 0]), lattice.spread(places[:, 1])
    y, x = np.ogrid[window]
    back = inverse(transform.homography, source_shape)
    across, down, depth = (a * x + (b * y + c) for a, b, c in back)
    depth[depth <= 0] = np.nan
    return across / depth, down / depth
