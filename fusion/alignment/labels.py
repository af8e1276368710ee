"""Carry labels from one pixel grid to another."""

import cv2
import numpy as np

from fusion.alignment.geometry import centre, inverse, jacobian
from fusion.alignment.transform import LATTICE_STEP, Lattice, Region, Transform
from fusion.io.raster import strips
from registry import UNLABELLED

_STRIP_PIXELS = 2**18


def warp_labels(
    labels: np.ndarray, transform: Transform, shape: tuple[int, ...], fill: int
) -> np.ndarray:
    """Give each pixel of a grid the label under its centre, or `fill` where there is none.

    Clicks and lines would fall between the centres of a coarser grid. If `fill` is `UNLABELLED`,
    they label the pixels that they lie in.

    Args:
        labels: Whole numbers of (rows, columns).
        transform: From their grid to the new one.
        shape: The new grid's rows and columns.
        fill: For what the labels do not cover.
    """
    warped = np.full(shape[:2], fill, labels.dtype)
    for rows in strips(shape[0], shape[1], _STRIP_PIXELS):
        x, y = _places(transform, labels.shape, (rows, slice(0, shape[1])))
        seen = (np.abs(2 * x + 1 - labels.shape[1]) <= labels.shape[1]) & (
            np.abs(2 * y + 1 - labels.shape[0]) <= labels.shape[0]
        )
        row = y[seen].round().clip(0, labels.shape[0] - 1).astype(int)
        column = x[seen].round().clip(0, labels.shape[1] - 1).astype(int)
        warped[rows][seen] = labels[row, column]
    if fill == UNLABELLED:
        _add_sparse(warped, labels, transform)
    return warped


def _add_sparse(warped: np.ndarray, labels: np.ndarray, transform: Transform) -> None:
    """A pixel without a label takes the class that most of the sparse labels in it have."""
    back = np.linalg.inv(jacobian(transform.homography, centre(labels.shape)))
    sides = np.ceil(np.abs(back).sum(1).round(3)).clip(1, labels.shape[::-1]).astype(int)
    is_labelled = labels != UNLABELLED
    if sides.max() == 1 or is_labelled.all():
        return

    y, x = np.nonzero(_sparse(is_labelled.view(np.uint8), sides))
    if not len(y):
        return
    column, row = np.floor(transform.forward(np.column_stack([x, y]).astype(float)).T + 0.5)
    inside = (row >= 0) & (row < warped.shape[0]) & (column >= 0) & (column < warped.shape[1])
    cells = (row[inside] * warped.shape[1] + column[inside]).astype(np.int64)
    pairs, votes = np.unique(cells * 256 + labels[y, x][inside], return_counts=True)
    cells, classes = np.divmod(pairs, 256)
    totals = np.bincount(cells, votes)[cells]
    wins = (2 * votes > totals) & (warped.flat[cells] == UNLABELLED)
    warped.flat[cells[wins]] = classes[wins]


def _sparse(is_labelled: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """What is too thin to hold a new pixel. The rims of larger regions are not, so none grows."""
    width, height = sides
    cores = cv2.erode(is_labelled, np.ones((height, width), np.uint8), borderValue=0)
    count, regions = cv2.connectedComponents(is_labelled)
    has_core = np.zeros(count, bool)
    has_core[regions[cores.view(bool)]] = True
    is_near = cv2.dilate(cores, np.ones((4 * height + 1, 4 * width + 1), np.uint8)).view(bool)
    return is_labelled.view(bool) & ~(is_near & has_core[np.asarray(regions, np.int32)])


def _places(
    transform: Transform, source_shape: tuple[int, ...], window: Region
) -> tuple[np.ndarray, np.ndarray]:
    """The x and y in the source of each pixel of a window, NaN beyond the source's horizon."""
    if not transform.is_planar:
        lattice = Lattice(window, LATTICE_STEP)
        places = transform.backward(lattice.points)
        return lattice.spread(places[:, 0]), lattice.spread(places[:, 1])
    y, x = np.ogrid[window]
    back = inverse(transform.homography, source_shape)
    across, down, depth = (a * x + (b * y + c) for a, b, c in back)
    depth[depth <= 0] = np.nan
    return across / depth, down / depth
