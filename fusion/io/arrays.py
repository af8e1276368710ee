"""Cubes saved as bare arrays, which do not say which axis is which."""

from dataclasses import replace

import numpy as np

from fusion.io.pictures import as_picture
from registry import FusionError, RawCube
from registry.reader import BandAxis

BAND_AXES: dict[BandAxis, int] = {"first": 0, "middle": 1, "last": 2}


class UnknownBandAxis(FusionError):
    """The file alone does not tell which of its axes holds the bands."""

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        super().__init__(
            f"{name} is {' x '.join(map(str, shape))}, and does not say which axis holds the "
            "bands. Set `band_axis: last` (or first, or middle) for it in dataset.yaml, or give "
            "--band-axis."
        )
        self.grids = {axis: shape[:at] + shape[at + 1 :] for axis, at in BAND_AXES.items()}


def from_array(
    values: np.ndarray, name: str, axis: BandAxis | None, bands: int | None = None
) -> RawCube:
    """An array of two or three axes. One or three bands of uint8 make a picture.

    Args:
        values: The array.
        name: What messages call it.
        axis: Where its bands are, if that is known.
        bands: How many bands are expected, if that is known.
    """
    if isinstance(values, np.ma.MaskedArray):
        hidden = from_array(np.ma.getmaskarray(values), name, axis, bands).values.max(axis=2) > 0
        return replace(from_array(values.data, name, axis, bands), transparent=hidden)
    if values.dtype == bool:
        values = values.astype(np.uint8)
    while values.ndim > 3 and len(values) == 1:  # Such as one moment in time.
        values = values[0]
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "uif":
        raise FusionError(
            f"{name} is a {values.shape} array of {values.dtype}. "
            "A cube is lines x samples x bands of real numbers."
        )
    values = _bands_last(values, axis, name, bands) if values.ndim == 3 else values[..., None]
    if values.dtype == np.uint8 and values.shape[2] in (1, 3):
        return as_picture(name, values)
    return RawCube(values, name=name)


def _bands_last(
    values: np.ndarray, axis: BandAxis | None, name: str, bands: int | None
) -> np.ndarray:
    first, middle, last = values.shape
    clues: list[list[BandAxis]] = [
        [axis] if axis else [],
        [side for side in ("last", "first") if values.shape[BAND_AXES[side]] == bands][:1],
        ["middle"] if middle == bands else [],
        [side for side in ("last", "first") if values.shape[BAND_AXES[side]] in (1, 3)][:1],
        ["last"] if first == middle != last else ["first"] if first != middle == last else [],
    ]
    for clue in clues:
        if clue:
            return np.moveaxis(values, BAND_AXES[clue[0]], 2)
    raise UnknownBandAxis(name, values.shape)
