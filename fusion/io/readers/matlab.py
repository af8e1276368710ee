"""MATLAB's files."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from fusion.io.readers.hdf5 import Hdf5
from fusion.io.variables import Variable, choose, read_variable
from registry import RawCube, Reader, register_reader

_DEEPEST = 8


@register_reader("matlab")
class Matlab(Reader):
    """MATLAB's .mat of any version, with the cube as a variable or as a field of a struct."""

    signatures = (b"MATLAB ",)
    suffixes = (".mat",)

    def read(self) -> RawCube:
        import h5py
        from scipy.io import loadmat

        if h5py.is_hdf5(self.path):
            return Hdf5(self.path, self.variable, self.band_axis, self.bands).read()
        variables = dict(_arrays(loadmat(self.path, appendmat=False)))
        return read_variable(choose(variables, self), variables, self)


def _arrays(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Variable]]:
    for name, value in fields.items():
        if name.startswith("__") or not isinstance(value, np.ndarray):
            continue
        if value.dtype.kind in "buif":
            yield prefix + name, Variable(value.shape, partial(np.asarray, value))
        elif value.dtype.names and value.size == 1 and prefix.count("/") < _DEEPEST:
            inner = {key: value[key].item() for key in value.dtype.names}
            yield from _arrays(inner, f"{prefix}{name}/")
