"""Several files of one size as one raster, whose bands are theirs in order."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from fusion.io.georeferencing import check_same_ground
from fusion.io.locations import Location, room_for
from fusion.io.raster import Raster, open_raster, raster_of, strips
from fusion.io.raw import Reading
from registry import FusionError, RawCube

Source = str | Location | np.ndarray

OF_THE_STACK = {"bands": None, "drop_bands": (), "wavelengths": None, "clip": None}
"""Options that count or change the bands of the whole stack, so no single file takes them."""


def open_stack(sources: Sequence[Source], reading: Reading, counts: Sequence[int] = ()) -> Raster:
    """Open one file, or several as one raster. Each is scaled and calibrated on its own.

    Args:
        sources: Paths or arrays, in the order of their bands.
        reading: How to read them. Band numbers and wavelengths are those of the whole stack.
        counts: The expected number of bands of each, which finds a bare array's band axis.
    """
    expected = counts if len(counts) == len(sources) else [None] * len(sources)
    if len(sources) == 1:
        return open_raster(sources[0], reading, bands=expected[0])

    own = reading.model_copy(update=OF_THE_STACK)
    return stacked(
        [open_raster(one, own, bands=count) for one, count in zip(sources, expected, strict=True)],
        reading,
    )


def stacked(parts: Sequence[Raster], reading: Reading) -> Raster:
    """Join open `parts`, and apply `reading`. Values keep their type if all mean the same."""
    first = parts[0]
    for part in parts[1:]:
        if part.shape[:2] != first.shape[:2]:
            raise FusionError(
                f"{part.name} is {part.shape[0]} x {part.shape[1]}, but {first.name} is "
                f"{first.shape[0]} x {first.shape[1]}. Stacked files have one size. "
                "Make each size a modality of its own."
            )
        check_same_ground(first.raw, part.raw, "Stacked files cover the same ground.")

    raws = [part.raw for part in parts]
    counts = [raw.values.shape[2] for raw in raws]
    starts = [0, *accumulate(counts)]
    meanings = {(p.raw.values.dtype, p.divisor, repr(p.no_data)) for p in parts}
    is_alike = len(meanings) == 1 and not any(
        part.references or part.raw.gain or part.raw.offset or part.raw.valid_range
        for part in parts
    )
    name = " + ".join(raw.name for raw in raws)

    dtype = first.raw.values.dtype if is_alike else np.dtype(np.float32)
    values = room_for((*first.shape[:2], starts[-1]), dtype, name)
    for part, start, count in zip(parts, starts, counts, strict=False):
        whole = replace(part, kept=tuple(range(count)))
        for rows in strips(len(values), values[0].size):
            found = part.raw.values[rows] if is_alike else whole.read(rows)
            values[rows, :, start : start + count] = found

    masks = [raw.transparent for raw in raws if raw.transparent is not None]
    has_wavelengths = all(raw.wavelengths for raw in raws)
    usable = {start + band for p, start in zip(parts, starts, strict=False) for band in p.kept}
    raw = RawCube(
        name=name,
        values=values,
        wavelengths=sum((raw.wavelengths or () for raw in raws), ()) if has_wavelengths else None,
        divisor=first.divisor if is_alike else 1.0,
        no_data=first.no_data if is_alike else None,
        bad_bands=tuple(band for band in range(starts[-1]) if band not in usable),
        is_picture=all(raw.is_picture for raw in raws),
        transparent=np.logical_or.reduce(masks) if masks else None,
        georeference=first.raw.georeference,
        parts=tuple(counts),
    )
    return raster_of(raw, reading.model_copy(update={"divide_by": None, "no_data": None}))
