"""A small picture of a stored board, to draw results on."""

import cv2
import numpy as np

from fusion.alignment.picture import display
from fusion.data.selection import Selection
from fusion.io.raster import array_raster
from registry.contract import PICTURE_CHANNELS


def board_picture(selection: Selection, board: str, side: int) -> np.ndarray:
    """uint8 RGB of the whole grid, `side` pixels long. A photo if one lies on that grid."""
    store, grid = selection.store, selection.grid
    on_grid = list(store.modalities) if grid == store.frame and store.aligned(board) else [grid]
    colour_first = sorted(on_grid, key=lambda name: store.modalities[name].channels != 3)
    pictures = [n for n in colour_first if store.modalities[n].channels <= PICTURE_CHANNELS]
    name = (pictures or [grid])[0]

    scene = selection.scene(board, [name])
    values = scene.read(slice(0, scene.shape[0]), slice(0, scene.shape[1])).values[name]
    step = max(max(values.shape[:2]) // (2 * side), 1)
    values = values[::step, ::step]
    values = np.ascontiguousarray(values, None if values.dtype == np.uint8 else np.float32)
    picture = display(array_raster(values, store.modalities[name].wavelengths))

    size = [max(round(length * side / max(scene.shape)), 1) for length in scene.shape[::-1]]
    shrinks = size[0] < picture.shape[1]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
