"""A scene as one recipe wants it: chosen bands, scales and size, with or without the belt."""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from fusion.recipe.schema import BandMeans, BandRange, DataConfig
from fusion.store.scene import Scene, Window
from registry import FusionError, Modality
from registry.contract import PICTURE_CHANNELS


def chosen_bands(values: np.ndarray, data: DataConfig, name: str) -> np.ndarray:
    """What a bound recipe's `data.bands` leaves of a modality's values, along their last axis."""
    choice = data.bands.get(name, BandRange())
    if isinstance(choice, BandRange):
        return values[..., choice.start : choice.stop : choice.step]
    if isinstance(choice, BandMeans):
        means = [values[..., list(bands)].mean(-1, np.float32) for bands in choice.means]
        return np.stack(means, -1)
    assert isinstance(choice, tuple)
    return values[..., list(choice)]


def viewed(modality: Modality, data: DataConfig) -> Modality:
    """What a network is told about a modality that it sees through a `View`."""
    choice = data.bands.get(modality.name)
    every = np.array(modality.wavelengths or range(modality.channels))
    try:
        bands = chosen_bands(every, data, modality.name)
    except IndexError:
        bands = np.empty(0)
    if not len(bands) or (isinstance(choice, BandRange) and (choice.stop or 0) > modality.channels):
        raise FusionError(
            f"data.bands.{modality.name} must choose among bands 0 to {modality.channels - 1}."
        )
    wavelengths = modality.wavelengths and tuple(bands.tolist())
    scale = data.scales[modality.name]
    return replace(modality, channels=len(bands), wavelengths=wavelengths, scale=scale)


def nearest(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize without mixing pixels, as labels and spectra need."""
    if values.shape[:2] == shape:
        return values
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(values.shape[:2], shape, strict=True)
    )
    return values[rows[:, None], columns]


def mirrored(index: np.ndarray, size: int) -> np.ndarray:
    """Fold places beyond either edge back inside."""
    if index.min() >= 0 and index.max() < size:
        return index
    index = index % (2 * size)
    return np.minimum(index, 2 * size - 1 - index)


def pixel_windows(values: np.ndarray, scale: int) -> np.ndarray:
    """(rows, columns, scale, scale, channels): what lies in each pixel of the grid."""
    return values.reshape(len(values) // scale, scale, -1, scale, values.shape[2]).swapaxes(1, 2)


def for_opencv(picture: np.ndarray) -> np.ndarray:
    return picture if picture.dtype == np.uint8 else picture.astype(np.float32)


def rescaled(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if values.shape[:2] == shape or values.shape[2] > PICTURE_CHANNELS:
        return nearest(values, shape)
    method = cv2.INTER_AREA if shape[0] * shape[1] < values[..., 0].size else cv2.INTER_LINEAR
    return cv2.resize(for_opencv(values), shape[::-1], interpolation=method).reshape(*shape, -1)


class View:
    """A `Scene` over another. `board` is false on the belt, when that is to be masked."""

    def __init__(self, scene: Scene, data: DataConfig, board: np.ndarray | None = None) -> None:
        self.scene = scene
        self.data = data
        self.board = board

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.resize or self.scene.shape

    @property
    def gains(self) -> Mapping[str, float]:
        return self.scene.gains

    def read(self, rows: slice, columns: slice) -> Window:
        if self.shape == self.scene.shape:
            return self._read(rows, columns, None)
        whole = self._read(slice(0, self.scene.shape[0]), slice(0, self.scene.shape[1]), self.shape)
        values = {
            name: whole.values[name][_times(rows, scale), _times(columns, scale)]
            for name, scale in self.data.scales.items()
            if name in whole.values
        }
        return Window(values, whole.valid[rows, columns])

    def _read(self, rows: slice, columns: slice, size: tuple[int, int] | None) -> Window:
        window = self.scene.read(rows, columns)
        height, width = size or window.valid.shape
        valid = window.valid if self.board is None else window.valid & self.board[rows, columns]

        values = {}
        for name, scale in self.data.scales.items():
            if name not in window.values:
                continue
            shape = (height * scale, width * scale)
            values[name] = rescaled(chosen_bands(window.values[name], self.data, name), shape)
            if self.board is not None:
                values[name] = values[name] * nearest(self.board[rows, columns], shape)[..., None]
        return Window(values, nearest(valid, (height, width)))


def _times(span: slice, scale: int) -> slice:
    return slice(span.start * scale, span.stop * scale)
