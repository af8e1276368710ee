"""Settle whether a file's last channel is alpha or a band, and whether its bytes are a picture."""

from dataclasses import replace

import numpy as np

from fusion.io.arrays import from_array
from fusion.io.formats import read_raw
from fusion.io.locations import Location
from fusion.io.raw import Reading
from registry import RawCube


def raw_of(source: Location | np.ndarray, reading: Reading, bands: int | None = None) -> RawCube:
    """The values of a file or array, with its alpha band as the user wants it.

    Args:
        source: The file or array.
        reading: The user's options.
        bands: How many bands are expected, if that is known.
    """
    if isinstance(source, np.ndarray):
        raw = from_array(source, "The array", "last")
    else:
        raw = read_raw(source, reading, bands)

    # Some datasets keep another camera's picture in the alpha band, where 0 hides nothing.
    is_band = reading.alpha == "band" or raw.values.shape[2] in (reading.bands or ())
    if raw.alpha is not None and is_band:
        raw = replace(
            raw,
            values=np.dstack([raw.values, raw.alpha]),
            wavelengths=None,
            gain=raw.gain and (*raw.gain, 1.0),
            offset=raw.offset and (*raw.offset, 0.0),
        )
    if raw.alpha is not None and (is_band or reading.alpha == "ignore"):
        raw = replace(raw, transparent=None, alpha=None)
    return as_8_bit_picture(raw) if len(reading.bands or ()) in (1, 3) else raw


def as_8_bit_picture(raw: RawCube) -> RawCube:
    """`raw` on 0-1, if it holds bytes of which nothing else is said."""
    is_bare = raw.divisor == 1 and not (raw.gain or raw.offset or raw.wavelengths)
    if raw.values.dtype == np.uint8 and is_bare:
        return replace(raw, is_picture=True, divisor=255.0)
    return raw
