"""Arrays that NumPy saved."""

from functools import partial
from pathlib import Path

import numpy as np

from fusion.io.arrays import from_array
from fusion.io.variables import Variable, choose, read_variable
from registry import RawCube, Reader, register_reader


@register_reader("numpy")
class Numpy(Reader):
    """NumPy's .npy, and its .npz with a cube among named arrays."""

    signatures = (b"\x93NUMPY",)
    suffixes = (".npy", ".npz")

    @classmethod
    def recognises(cls, path: Path, start: bytes) -> bool:
        return start.startswith(cls.signatures) or (start[:2] == b"PK" and b".npy" in start)

    def read(self) -> RawCube:
        with self.path.open("rb") as file:
            is_archive = file.read(2) == b"PK"
        if not is_archive:
            values = np.asarray(np.lib.format.open_memmap(self.path, mode="r"))
            return from_array(values, str(self.path), self.band_axis, self.bands)

        with np.load(self.path) as arrays:
            variables = {
                name: Variable(values.shape, partial(np.asarray, values))
                for name, values in arrays.items()
                if values.dtype.kind in "buif"
            }
        return read_variable(choose(variables, self), variables, self)
