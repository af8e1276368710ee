"""Wavelengths as files state them, to nanometres."""

import numpy as np
from numpy.typing import ArrayLike

from registry import FusionError

_WAVENUMBERS = ("wavenumber", "cm-1", "cm^-1", "1/cm")
_MICROMETRES = ("micro", "um", "µm", "μm")
_NANOMETRE_HERTZ = {"mhz": 2.99792458e11, "ghz": 2.99792458e8, "thz": 2.99792458e5}


def in_nanometres(listed: ArrayLike, unit: str, name: str) -> tuple[float, ...] | None:
    """The wavelengths, or None if the list holds only band numbers or zeros.

    No imaging spectrometer works below 30 nm or above 30 µm, so the size tells a length's unit
    better than the files do.

    Args:
        listed: A number for each band.
        unit: The file's word for their unit, which may be empty.
        name: The file, for messages.
    """
    values, unit = np.asarray(listed, float).ravel(), unit.strip().lower()
    if unit == "index" or not values.any():
        return None
    counts_up = values[0] in (0, 1) and np.array_equal(values - values[0], np.arange(len(values)))
    if counts_up and not unit.startswith(_MICROMETRES):
        return None
    if not (np.isfinite(values).all() and values.min() > 0):
        raise FusionError(f"{name} has a wavelength that is not above 0. Correct the list.")

    if unit.startswith(_WAVENUMBERS):
        values = 1e7 / values
    elif unit in _NANOMETRE_HERTZ:
        values = _NANOMETRE_HERTZ[unit] / values
    elif unit.startswith(("angstrom", "å")):
        values = values / 10
    highest = values.max()
    factor = 1e9 if highest < 3e-5 else 1e6 if highest < 0.03 else 1e3 if highest < 30 else 1
    return tuple(np.round(values * factor, 6).tolist())
