"""Find the cube, and what is said of it, among the named arrays of one file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fusion.io.arrays import BAND_AXES, from_array
from fusion.io.wavelengths import in_nanometres
from registry import FusionError, RawCube, Reader, unknown
from registry.reader import BandAxis

_WAVELENGTHS = re.compile(
    r"((cent(er|re|ral)|band)_?)?(wave_?lengths?|wl|wvl|wav|waves|lambda)(_?(nm|um))?"
    r"|band_?cent(er|re)s|bands?"
)
_BAND_DIMENSIONS = re.compile(r"(n_?|number_of_)?(bands?|channels?)|wave\w*|wl|wvl|spectral\w*")
_GOOD_BANDS = ("bbl", "good_wavelengths", "good_bands")
_MASK_NAMES = re.compile(r"gt|truth|label|mask|class|map", re.IGNORECASE)
_NO_DATA = ("_fillvalue", "missing_value", "data_ignore_value", "fill_value", "nodata", "no_data")


@dataclass(frozen=True)
class Variable:
    """A named array of numbers.

    Args:
        shape: Its size along each axis.
        load: Gives its values.
        attributes: What the file says of it, by name.
        dimensions: The names of its axes, if it has any.
    """

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dimensions: tuple[str, ...] = ()

    def get(self, *keys: str) -> Any:
        """The first of these attributes that it has, in any letter case, or None."""
        known = {key.lower().replace(" ", "_"): value for key, value in self.attributes.items()}
        return next((known[key] for key in keys if key in known), None)

    def text(self, *keys: str) -> str:
        """As `get`, for text."""
        value = np.ravel(found)[0] if (found := self.get(*keys)) is not None else ""
        return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)

    def number(self, *keys: str) -> float | None:
        """As `get`, for one number."""
        return None if (found := self.get(*keys)) is None else float(np.ravel(found)[0])

    @property
    def band_axis(self) -> BandAxis | None:
        """Where its dimensions' names put the bands."""
        named = zip(BAND_AXES, self.dimensions[-3:], strict=False)
        return next(
            (axis for axis, name in named if _BAND_DIMENSIONS.fullmatch(name.lower())), None
        )

    @property
    def sides(self) -> tuple[int, ...]:
        """Its shape, without leading axes of length 1 beyond the third."""
        return self.shape[-3:] if set(self.shape[:-3]) == {1} else self.shape


def choose(variables: Mapping[str, Variable], reader: Reader) -> str:
    """The name of the array to read: the user's choice, or else the only one that fits.

    Args:
        variables: The file's arrays by name, with `/` after a group or struct.
        reader: The file's reader, which has the user's choice.
    """
    if reader.variable:
        for name in (reader.variable.lstrip("/"), reader.variable.replace(".", "/")):
            if name in variables:
                return name
        raise FusionError(f"{reader.path}: {unknown('variable', reader.variable, variables)}")

    cubes = [name for name, one in variables.items() if len(one.sides) == 3]
    planes = [name for name, one in variables.items() if len(one.shape) == 2 and min(one.shape) > 1]
    if reader.bands == 1 and planes:
        candidates = [name for name in planes if _MASK_NAMES.search(_last(name))] or planes
    else:
        spectral = [name for name in cubes if wavelengths_of(name, variables, str(reader.path))]
        candidates = spectral or cubes or planes
    if len(candidates) != 1:
        listed = candidates or list(variables)
        held = ", ".join(f"{name} {variables[name].shape}" for name in listed[:20]) or "no array"
        raise FusionError(
            f"{reader.path} holds {held}. Say which variable to read: "
            "set `variable: NAME` for it in dataset.yaml, or give --variable."
        )
    return candidates[0]


def read_variable(name: str, variables: Mapping[str, Variable], reader: Reader) -> RawCube:
    """One array, with its wavelengths, scale and no-data value.

    Args:
        name: The array's name.
        variables: All of the file's arrays.
        reader: The file's reader, which has the user's options.
    """
    variable, file = variables[name], str(reader.path)
    wavelengths = wavelengths_of(name, variables, file)
    values = variable.load()
    is_unsigned = variable.text("_unsigned") == "true" and values.dtype.kind == "i"
    no_data = variable.number(*_NO_DATA)
    if is_unsigned:
        values = values.view(values.dtype.str.replace("i", "u"))
        no_data = no_data and no_data % 256**values.itemsize

    expected = len(wavelengths) if wavelengths else reader.bands
    raw = from_array(values, file, reader.band_axis or variable.band_axis, expected)
    bands = raw.values.shape[2]
    if wavelengths and len(wavelengths) != bands:
        raise FusionError(f"{file} has {bands} bands, but {len(wavelengths)} wavelengths.")
    lists = (one for key, one in variables.items() if _last(key) in _GOOD_BANDS)
    good = next((one.load().ravel() for one in lists if np.prod(one.shape) == bands), np.ones(1))
    raw = replace(
        raw,
        wavelengths=wavelengths,
        no_data=no_data,
        valid_range=None if is_unsigned else _valid_range(variable),
        bad_bands=tuple(np.flatnonzero(good == 0).tolist()),
    )
    return _with_scale(raw, variable)


def wavelengths_of(
    name: str, variables: Mapping[str, Variable], file: str
) -> tuple[float, ...] | None:
    """A cube's wavelengths in nm: from its attributes, or from the nearest list that fits it.

    Args:
        name: The cube's name.
        variables: All of the file's arrays.
        file: The file, for messages.
    """
    cube = variables[name]
    if len(cube.sides) != 3:
        return None
    if (listed := cube.get("wavelengths", "wavelength")) is not None and np.size(listed) > 1:
        return in_nanometres(listed, cube.text("wavelength_units", "wavelength_unit"), file)

    group = name.rpartition("/")[0]
    named = [key for key in variables if _WAVELENGTHS.fullmatch(_last(key))]
    for key in sorted(named, key=lambda key: (_is_vague(key), not key.startswith(group))):
        one = variables[key]
        size, unit = int(np.prod(one.shape)), one.text("units", "unit")
        if size < 2 or size != max(one.shape):
            continue
        if size not in cube.sides:
            if len(named) == 1 and not _is_vague(key) and _is_only_cube(variables):
                raise FusionError(f"{file} is {cube.shape}, but comes with {size} wavelengths.")
            continue
        values = one.load()
        # A list that is only called `bands` may hold any band numbers, such as those that are left.
        are_numbers = not unit and (values % 1 == 0).all() and values.min() < 300
        if not (_is_vague(key) and are_numbers) and (found := in_nanometres(values, unit, file)):
            return found
    return None


def _is_only_cube(variables: Mapping[str, Variable]) -> bool:
    return sum(len(one.sides) == 3 for one in variables.values()) == 1


def _last(name: str) -> str:
    return name.rpartition("/")[2].lower()


def _is_vague(name: str) -> bool:
    return _last(name) in ("band", "bands")


def _valid_range(variable: Variable) -> tuple[float, float] | None:
    low, high = variable.number("valid_min"), variable.number("valid_max")
    if np.size(both := variable.get("valid_range")) == 2:
        low, high = np.ravel(both).tolist()
    if low is None and high is None:
        return None
    return -np.inf if low is None else low, np.inf if high is None else high


def _with_scale(raw: RawCube, variable: Variable) -> RawCube:
    """netCDF multiplies by its `scale_factor`. NEON divides by its `Scale_Factor`, as ENVI does."""
    factor, offset = variable.get("scale_factor"), variable.get("add_offset")
    divisor = variable.number("reflectance_scale_factor")
    if factor is None and offset is None and divisor is None:
        return raw

    def per_band(given: Any, default: float) -> tuple[float, ...]:
        # Through text, so that a float32 0.0001 stays 0.0001.
        numbers = np.ravel(default if given is None else given).astype(str).astype(float)
        return tuple(np.broadcast_to(numbers, raw.values.shape[2]).tolist())

    gain = per_band(factor, 1)
    is_netcdf = "scale_factor" in variable.attributes and variable.dimensions
    if min(gain) >= 100 and offset is None and not is_netcdf:
        gain = tuple(1 / number for number in gain)
    return replace(
        raw, gain=gain, offset=per_band(offset, 0), divisor=divisor or 1.0, is_picture=False
    )
