"""A short cut for the commonest cube: float32 reflectance that is kept as float16.

Rounding each line before it is transposed and checked halves the bytes that those steps move.
"""

from dataclasses import replace

import cv2
import numpy as np

from fusion.io.raster import Raster
from fusion.store.files import FileScene
from fusion.store.layers import Layer
from fusion.store.preparation import Preparation

_LARGEST = float(np.finfo(np.float16).max)
_LEAST_SAMPLES = 16


class HalfLayer(Layer):
    """Gives what `Layer` gives, and leaves to it any line that has a value to be looked at."""

    def read(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """As `Layer.read`, for the same `rows` and `columns`."""
        kept, clip = self.raster.kept, self.raster.clip
        source = self.raster.raw.values[rows, columns, kept[0] : kept[-1] + 1]
        if source.shape[1] < _LEAST_SAMPLES:
            return super().read(rows, columns)

        limits = self.raster.bulk.limits if self.raster.bulk else (-np.inf, np.inf)
        lowest, highest = np.clip(limits, -_LARGEST, _LARGEST).astype(np.float16).view(np.uint16)
        values, valid = np.empty(source.shape, np.float16), np.ones(source.shape[:2], bool)
        is_by_band = source.strides[1] < source.strides[2]
        by_band = np.empty(source.shape[:0:-1], np.float16)
        for index, line in enumerate(source):
            rounded = by_band if is_by_band else values[index]
            cv2.add(line.T if is_by_band else line, 0.0, rounded, dtype=cv2.CV_16F)
            # NumPy is slow in float16, but the bits of positive values order as integers do.
            bits = rounded.view(np.int16)
            if bits.max() >= highest or bits.view(np.uint16).max() >= lowest:
                row = rows.indices(self.shape[0])[0] + index
                values[index], valid[index] = super().read(slice(row, row + 1), columns)
                continue
            if clip:
                bits.clip(*np.array(clip, np.float32).astype(np.float16).view(np.int16), out=bits)
            if is_by_band:
                cv2.transpose(bits, values[index].view(np.int16))
        return values, valid


def with_short_cuts(scene: FileScene, preparation: Preparation) -> FileScene:
    """The `scene`, with a `HalfLayer` wherever its `preparation` allows one."""
    layers = dict(scene.layers)
    for name, layer in scene.layers.items():
        preprocessing = preparation.modalities[name]
        is_own_grid = layer.scale == 1 and not layer.is_warped
        if preprocessing.dtype == "float16" and is_own_grid and _is_only_rounded(layer.raster):
            layers[name] = HalfLayer(layer.raster, preprocessing)
    return replace(scene, layers=layers)


def _is_only_rounded(raster: Raster) -> bool:
    raw, first = raster.raw, raster.kept[0]
    return (
        type(raster) is Raster
        and raw.values.dtype == np.float32
        and raw.values.flags.aligned
        and raster.kept == tuple(range(first, first + len(raster.kept)))
        and raster.is_plain
        and raster.divisor == 1
        and not (raster.clip and np.signbit(raster.clip[0]))
    )
