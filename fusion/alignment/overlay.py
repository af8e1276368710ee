"""A picture in which a person sees misalignment at a glance."""

import cv2
import numpy as np

from fusion.alignment.result import Alignment
from fusion.alignment.transform import Transform
from fusion.alignment.view import View
from fusion.alignment.warp import bent
from fusion.io.raster import Raster

_PANEL_PIXELS = 720**2
_SQUARES = 10
_GAP = 8


def overlay(moving: Raster, frame: Raster, alignment: Alignment) -> np.ndarray:
    """uint8 RGB with two panels, both on the frame's grid.

    One is a chessboard of the two pictures, where lines should run on across the squares. The other
    has the moving picture's edges in magenta and the frame's in green, which add up to white.
    """
    frame_view, moving_view = View(frame), View(moving)
    to_panel, shape = frame_view.fitted(_PANEL_PIXELS)
    whole = alignment.transform.then(Transform.of(to_panel))
    moved = whole.homography
    seen = bent(moving_view.inside(moved, shape), whole)
    fixed = frame_view.picture(to_panel, shape)
    warped = bent(moving_view.picture(moved, shape), whole) * seen[..., None]

    y, x = np.indices(shape) // (max(shape) // _SQUARES + 1)
    chessboard = np.where(
        ((x + y) % 2 * seen > 0)[..., None], _brightened(warped), _brightened(fixed)
    )

    # Edges are found at the coarser picture's sharpness, or the finer would show more of them.
    to_edges, edges_shape = frame_view.fitted(min(_PANEL_PIXELS, *map(_pixels, (moving, frame))))
    magenta, green = (
        cv2.resize(np.abs(view.field(to_grid, edges_shape, blur=0.6)[0]), shape[::-1])
        for view, to_grid in (
            (moving_view, to_edges @ alignment.homography),
            (frame_view, to_edges),
        )
    )
    magenta = bent(magenta, whole)
    edges = 255 * np.dstack([magenta, green, magenta]) ** 1.5

    axis = 0 if shape[1] > 1.6 * shape[0] else 1
    gap = np.full_like(edges, 255).take(range(_GAP), axis)
    return np.concatenate([chessboard, gap, edges], axis).clip(0, 255).astype(np.uint8)


def _pixels(raster: Raster) -> int:
    return 4 * raster.shape[0] * raster.shape[1]


def _brightened(picture: np.ndarray) -> np.ndarray:
    return picture * (255 / max(float(np.percentile(picture[::4, ::4], 99)), 64))
