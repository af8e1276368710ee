"""Cubes saved as bare arrays: NumPy, MATLAB and HDF5. None of them says which axis is which."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fusion.io.locations import room_for
from fusion.io.pictures import as_picture
from fusion.io.raw import BandAxis, RawCube, Reading, in_nanometres
from registry import FusionError, unknown

_WAVELENGTH_NAMES = ("wavelength", "wavelengths", "wl", "wvl", "lambda", "bands")
_AXES: dict[BandAxis, int] = {"first": 0, "middle": 1, "last": 2}


class UnknownBandAxis(FusionError):
    """The file alone does not tell which of its axes holds the bands."""

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        super().__init__(
            f"{name} is {' x '.join(map(str, shape))}, and does not say which axis holds the "
            "bands. Set `band_axis: last` (or first, or middle) for it in dataset.yaml, or give "
            "--band-axis."
        )
        self.grids = {axis: shape[:index] + shape[index + 1 :] for axis, index in _AXES.items()}


def from_array(
    values: np.ndarray,
    name: str,
    axis: BandAxis | None,
    bands: int | None = None,
    wavelengths: np.ndarray | None = None,
) -> RawCube:
    if values.dtype == bool:
        values = values.astype(np.uint8)
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "uif":
        raise FusionError(
            f"{name} is a {values.shape} array of {values.dtype}. "
            "A cube is lines x samples x bands of real numbers."
        )
    if wavelengths is not None and wavelengths.size not in values.shape:
        raise FusionError(
            f"{name} is {values.shape}, but comes with {wavelengths.size} wavelengths."
        )
    if values.ndim == 3:
        values = bands_last(values, axis, name, bands if wavelengths is None else wavelengths.size)
    values = np.atleast_3d(values)
    if values.dtype == np.uint8 and values.shape[2] in (1, 3):
        return as_picture(name, values)
    if wavelengths is None or wavelengths.size != values.shape[2]:
        return RawCube(name, values)
    return RawCube(name, values, in_nanometres(wavelengths.ravel()))


def bands_last(
    values: np.ndarray, axis: BandAxis | None, name: str, bands: int | None
) -> np.ndarray:
    """Move the band axis to the end, finding it from the number of `bands` or the shape."""
    first, middle, last = values.shape
    clues: list[list[BandAxis]] = [
        [axis] if axis else [],
        [side for side in ("last", "first") if values.shape[_AXES[side]] == bands][:1],
        ["middle"] if middle == bands else [],
        [side for side in ("last", "first") if values.shape[_AXES[side]] in (1, 3)][:1],
        ["last"] if first == middle != last else ["first"] if first != middle == last else [],
    ]
    for clue in clues:
        if clue:
            return np.moveaxis(values, _AXES[clue[0]], 2)
    raise UnknownBandAxis(name, values.shape)


def read_numpy(path: Path, reading: Reading, bands: int | None) -> RawCube:
    values = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    return from_array(values, str(path), reading.band_axis, bands)


def read_matlab(path: Path, reading: Reading, bands: int | None) -> RawCube:
    import h5py
    from scipy.io import loadmat, whosmat

    if h5py.is_hdf5(path):
        return read_hdf5(path, reading, bands)
    shapes = {name: shape for name, shape, kind in whosmat(path) if kind not in ("char", "struct")}
    name, listed = _choose(shapes, reading.variable, path)
    found = loadmat(path, variable_names=[name, listed or name])
    return from_array(found[name], str(path), reading.band_axis, bands, found.get(listed))


def read_hdf5(path: Path, reading: Reading, bands: int | None) -> RawCube:
    import h5py

    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        shapes = {name: file[name].shape for name in names if isinstance(file[name], h5py.Dataset)}
        name, listed = _choose(shapes, reading.variable, path)
        dataset = file[name]
        if (offset := dataset.id.get_offset()) is not None and dataset.dtype.kind in "uif":
            values = np.asarray(np.memmap(path, dataset.dtype, "r", offset, dataset.shape))
        else:
            values = room_for(dataset.shape, dataset.dtype, path)
            dataset.read_direct(values)
        attributes = {
            key.lower(): owner.attrs[key] for owner in (file, dataset) for key in owner.attrs
        }
        wavelengths = (
            file[listed][()]
            if listed
            else attributes.get("wavelengths", attributes.get("wavelength"))
        )

    if "matlab_class" in attributes:
        values = values.T  # MATLAB lists the axes in the other order.
    wavelengths = None if wavelengths is None else np.asarray(wavelengths, float)
    return from_array(values, str(path), reading.band_axis, bands, wavelengths)


def _choose(
    shapes: Mapping[str, tuple[int, ...]], variable: str | None, path: Path
) -> tuple[str, str | None]:
    """The names of the array to read and of its wavelengths, if the file has them."""
    cubes = [name for name, shape in shapes.items() if len(shape) == 3]
    planes = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    candidates = [variable.lstrip("/")] if variable else cubes or planes
    if len(candidates) != 1:
        held = ", ".join(f"{name} {shapes[name]}" for name in candidates[:20]) or "no cube"
        raise FusionError(
            f"{path} holds {held}. Say which variable to read: "
            "set `variable: NAME` for it in dataset.yaml, or give --variable."
        )
    if candidates[0] not in shapes:
        raise FusionError(f"{path}: {unknown('variable', candidates[0], shapes)}")

    lists = (
        name
        for name, shape in shapes.items()
        if name.rpartition("/")[2].lower() in _WAVELENGTH_NAMES and 1 < np.prod(shape) == max(shape)
    )
    return candidates[0], next(lists, None) if len(shapes[candidates[0]]) == 3 else None
