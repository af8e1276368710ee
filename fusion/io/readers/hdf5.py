"""HDF5 and netCDF, whose arrays have names and attributes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusion.io.locations import room_for
from fusion.io.readers.gdal import read_gdal
from fusion.io.variables import Variable, choose, read_variable, wavelengths_of
from registry import RawCube, Reader, register_reader

_NORTHINGS = ("lat", "latitude")


@register_reader("hdf5")
class Hdf5(Reader):
    """HDF5 and netCDF-4, with scale, no-data and wavelengths in netCDF's words or NEON's."""

    signatures = (b"\x89HDF\r\n\x1a\n",)
    suffixes = (".h5", ".hdf5", ".he5", ".nc4")

    def read(self) -> RawCube:
        import h5py

        with h5py.File(self.path, "r") as file:
            names: list[str] = []
            file.visit(names.append)
            variables = {
                name: _variable(item, self.path)
                for name in names
                if isinstance(item := file[name], h5py.Dataset) and item.dtype.kind in "buif"
                if item.shape and not name.startswith("#")
            }
            return _read(variables, self, is_gdals="GDAL" in file.attrs)


@register_reader("netcdf")
class ClassicNetcdf(Reader):
    """netCDF before version 4."""

    signatures = (b"CDF\x01", b"CDF\x02")
    suffixes = (".nc",)

    def read(self) -> RawCube:
        from scipy.io import netcdf_file

        with netcdf_file(self.path, mmap=False) as file:
            variables = {
                name: Variable(
                    one.shape, partial(np.asarray, one.data), one._attributes, one.dimensions
                )
                for name, one in file.variables.items()
                if one.data.dtype.kind in "uif"
            }
            return _read(variables, self, is_gdals=hasattr(file, "GDAL"))


def _variable(dataset: Any, path: Path) -> Variable:
    # What the file or a group says is meant for its cube, and not for a mask beside that.
    owners = (dataset.file, dataset.parent, dataset) if dataset.ndim > 2 else (dataset,)
    attributes = {
        key: owner.attrs[key] for owner in owners for key in owner.attrs if "_LIST" not in key
    }
    dimensions = [axis[0].name.rpartition("/")[2] if axis else axis.label for axis in dataset.dims]
    is_matlabs = "MATLAB_class" in attributes  # MATLAB lists the axes in the other order.

    def load() -> np.ndarray:
        if (offset := dataset.id.get_offset()) is not None and dataset.dtype.kind != "b":
            values = np.asarray(np.memmap(path, dataset.dtype, "r", offset, dataset.shape))
        else:
            values = room_for(dataset.shape, dataset.dtype, path)
            dataset.read_direct(values)
        return values.T if is_matlabs else values

    shape = dataset.shape[::-1] if is_matlabs else dataset.shape
    return Variable(shape, load, attributes, tuple(dimensions) if any(dimensions) else ())


def _read(variables: Mapping[str, Variable], reader: Reader, is_gdals: bool) -> RawCube:
    """A map goes through GDAL, which knows which way is north. Other arrays stay as they lie."""
    bands = [name for name in variables if re.fullmatch(r"Band\d+", name)]
    if is_gdals and bands and not reader.variable:
        parts = [_through_gdal(f"Band{number + 1}", reader) for number in range(len(bands))]
        return _joined(parts, reader.path)

    name = choose(variables, reader)
    variable = variables[name]
    has_north = any(dimension.lower() in _NORTHINGS for dimension in variable.dimensions[-2:-1])
    is_map = variable.dimensions and (is_gdals or has_north or variable.get("grid_mapping"))
    if not is_map or (reader.band_axis or variable.band_axis) not in (None, "first"):
        return read_variable(name, variables, reader)
    raw = _through_gdal(name, reader)
    return replace(raw, wavelengths=wavelengths_of(name, variables, raw.name) or raw.wavelengths)


def _through_gdal(name: str, reader: Reader) -> RawCube:
    raw = read_gdal(f'NETCDF:"{reader.path.absolute()}":{"/" * ("/" in name)}{name}')
    return replace(raw, name=str(reader.path))


def _joined(parts: list[RawCube], path: Path) -> RawCube:
    """GDAL saves each band of a raster as an array of its own."""
    first = parts[0]
    if len(parts) == 1:
        return first
    values = room_for((*first.values.shape[:2], len(parts)), first.values.dtype, path)
    np.concatenate([part.values for part in parts], axis=2, out=values)
    is_scaled = any(part.gain for part in parts)
    is_picture = values.dtype == np.uint8 and len(parts) == 3 and not is_scaled
    wavelengths = tuple(part.wavelengths[0] for part in parts if part.wavelengths)
    return replace(
        first,
        values=values,
        wavelengths=wavelengths if len(wavelengths) == len(parts) else None,
        gain=tuple((part.gain or (1,))[0] for part in parts),
        offset=tuple((part.offset or (0,))[0] for part in parts),
        divisor=255.0 if is_picture else 1.0,
        is_picture=is_picture,
        palette_indices=None,
    )
