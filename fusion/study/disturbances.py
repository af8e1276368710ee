"""Ways to spoil one modality of a sample while a trained network looks at it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from fusion.data.view import View, mirrored, pixel_windows
from fusion.io.float16 import as_float32
from fusion.store.scene import Window

RIDGE = 1e-5
NOISE_TILE = 61
"""Noise repeats after this many pixels, which is far quicker than drawing it for a whole cube."""


@dataclass(frozen=True)
class Place:
    """The window of one modality that is being read."""

    view: View
    sample: str
    modality: str
    rows: slice
    columns: slice

    @property
    def gain(self) -> float:
        return self.view.gains[self.modality]

    def taken_from(self, source: View, down: int = 0, right: int = 0) -> np.ndarray:
        """This window's values from another view or another place. Edges are mirrored."""
        scale = source.data.scales[self.modality]
        spans, picks = [], []
        for span, shift, side in zip(
            (self.rows, self.columns), (down, right), source.shape, strict=True
        ):
            index = np.arange(span.start * scale, span.stop * scale) - shift * scale
            index = mirrored(index, side * scale)
            spans.append(slice(int(index.min()) // scale, int(index.max()) // scale + 1))
            picks.append(index - spans[-1].start * scale)
        return source.read(*spans).values[self.modality].take(picks[0], 0).take(picks[1], 1)


Disturbance = Callable[[Place, np.ndarray], np.ndarray | None]
"""From a window's values to those shown in their place, or None to withhold the modality."""


class Disturbed(View):
    """A view in which one modality passes through a disturbance."""

    def __init__(self, view: View, sample: str, modality: str, disturb: Disturbance) -> None:
        super().__init__(view.scene, view.data, view.board)
        self.plain, self.name, self.modality, self.disturb = view, sample, modality, disturb

    def read(self, rows: slice, columns: slice) -> Window:
        window = self.plain.read(rows, columns)
        place = Place(self.plain, self.name, self.modality, rows, columns)
        values = dict(window.values)
        spoilt = self.disturb(place, values.pop(self.modality))
        return Window(values if spoilt is None else values | {self.modality: spoilt}, window.valid)


def _random_for(sample: str) -> np.random.Generator:
    """The same for every window of the sample."""
    return np.random.default_rng(zlib.crc32(sample.encode()))


def removed(place: Place, values: np.ndarray) -> None:
    """The network takes a missing modality to be its training mean.

    Args:
        place: The window that is being read.
        values: Its values.
    """


def shuffled(other_view: Callable[[str], View]) -> Disturbance:
    """Show the modality of another sample.

    Args:
        other_view: From a sample's name to the view that stands in for it.
    """
    return lambda place, _: place.taken_from(other_view(place.sample))


def displaced(place: Place, values: np.ndarray) -> np.ndarray:
    """For a lone sample: each valid pixel takes the values of one half the window away.

    Args:
        place: The window that is being read.
        values: Its values.
    """
    valid, moved = place.view.read(place.rows, place.columns).valid, values.copy()
    pixels = pixel_windows(moved, len(moved) // len(valid))
    pixels[valid] = np.roll(pixels[valid], np.count_nonzero(valid) // 2, axis=0)
    return moved


def shifted(pixels: int) -> Disturbance:
    """By frame pixels, along one of the four directions, which differs between samples.

    Args:
        pixels: How far.
    """

    def disturb(place: Place, _: np.ndarray) -> np.ndarray:
        down, right = ((0, 1), (1, 0), (0, -1), (-1, 0))[_random_for(place.sample).integers(4)]
        return place.taken_from(place.view, down * pixels, right * pixels)

    return disturb


def noisy(deviation: np.ndarray) -> Disturbance:
    """Gaussian noise with each channel's `deviation`, in real values.

    Args:
        deviation: One for each channel.
    """

    @lru_cache(maxsize=2)
    def tile_of(sample: str) -> np.ndarray:
        shape = (NOISE_TILE, NOISE_TILE, len(deviation))
        return _random_for(sample).standard_normal(shape, np.float32) * deviation.astype(np.float32)

    def disturb(place: Place, values: np.ndarray) -> np.ndarray:
        values, tile = as_float32(values), tile_of(place.sample) / np.float32(place.gain)
        for top, left in product(*(range(0, side, NOISE_TILE) for side in values.shape[:2])):
            block = values[top : top + NOISE_TILE, left : left + NOISE_TILE]
            block += tile[: block.shape[0], : block.shape[1]]
        return values

    return disturb


def masked(bands: slice, mean: np.ndarray) -> Disturbance:
    """These bands take their training `mean`, in real values.

    Args:
        bands: The bands.
        mean: One for each channel.
    """

    def disturb(place: Place, values: np.ndarray) -> np.ndarray:
        values = values.copy()
        kept = mean[bands] / place.gain
        values[..., bands] = kept.round() if values.dtype.kind in "iu" else kept
        return values

    return disturb


def rebuilt(bands: slice, spectra: np.ndarray) -> Disturbance:
    """These bands are estimated from the others, by regression on (n, bands) training `spectra`.

    A flat mask makes spectra that no material has, which alone can upset a network.

    Args:
        bands: The bands.
        spectra: Real values of training pixels.
    """
    mean, covariance = spectra.mean(0), np.cov(spectra.T)
    others = np.delete(np.arange(len(mean)), bands)
    ridge = (RIDGE * covariance.diagonal().mean() or 1) * np.eye(len(others))
    weights = np.zeros_like(covariance[:, bands], np.float32)
    weights[others] = np.linalg.solve(
        covariance[np.ix_(others, others)] + ridge, covariance[others, bands]
    )
    offset = mean[bands] - mean @ weights

    def disturb(place: Place, values: np.ndarray) -> np.ndarray:
        values = as_float32(values)
        values[..., bands] = values @ weights + np.float32(offset / place.gain)
        return values

    return disturb
