"""TIFF files, which hold photos, masks and cubes alike."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from fusion.io.arrays import bands_last
from fusion.io.locations import room_for
from fusion.io.pictures import MAX_PIXELS, as_picture
from fusion.io.raw import BandAxis, RawCube, Reading
from registry import FusionError


def read_tiff(path: Path, reading: Reading, bands: int | None) -> RawCube:
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        page = series.keyframe
        _check_size(page, path)
        if len(file.series) > 1 and file.series[1].shape == series.shape:
            values = np.stack([part.asarray() for part in file.series])  # Written band by band.
            axes = "I" + series.axes
        elif series.dataoffset is not None and page.is_memmappable:
            values, axes = np.asarray(tifffile.memmap(path, mode="r")), series.axes
        else:
            values = series.asarray(out=room_for(series.shape, series.dtype, path))
            axes = series.axes
        orientation = page.tags.valueof("Orientation", 1)
        no_data = page.tags.valueof("GDAL_NODATA")
        colours = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None

    if values.ndim > 3:
        raise FusionError(f"{path} holds a {values.shape} array. Save one picture or cube a file.")
    if values.ndim == 3:
        # An array that was saved with no word on its axes becomes a page for each first index.
        stated: BandAxis = "last" if axes.startswith("YX") else "first"
        axis = reading.band_axis or (None if "Q" in axes else stated)
        values = bands_last(values, axis, str(path), bands)

    has_alpha = any(page.extrasamples)
    is_viewable = has_alpha or page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    if colours is not None and values.ndim == 2:
        shown = (colours.T >> 8 if colours.max() > 255 else colours.T).astype(np.uint8)
        cube = as_picture(str(path), shown[values.astype(np.uint16)], orientation, values)
    elif values.dtype == bool:
        white = values != (page.photometric == PHOTOMETRIC.MINISWHITE)
        cube = as_picture(str(path), white * np.uint8(255), orientation, values.astype(np.uint8))
    elif values.ndim == 2 and values.dtype.kind == "u" and values.itemsize <= 2:
        inverted = page.photometric == PHOTOMETRIC.MINISWHITE
        cube = as_picture(str(path), ~values if inverted else values, orientation, values)
    elif (is_viewable or (values.dtype == np.uint8 and values.shape[-1] == 3)) and _is_photo(
        values
    ):
        cube = as_picture(str(path), values, orientation)
    else:
        cube = RawCube(str(path), np.atleast_3d(values))
    return replace(cube, no_data=None if no_data is None else float(no_data))


def _check_size(page: tifffile.TiffPage, path: Path) -> None:
    """A damaged file can claim any size, and tifffile would make up what is missing with zeros."""
    pixels = page.imagelength * page.imagewidth
    if pixels > MAX_PIXELS:
        raise FusionError(f"{path} has over {MAX_PIXELS:,} pixels, the limit for a TIFF.")
    claimed = page.size * int(np.min(page.bitspersample)) // 8
    is_short = page.compression == COMPRESSION.NONE and claimed > path.stat().st_size
    if is_short or not pixels or len(page.dataoffsets) < math.prod(page.chunked):
        raise FusionError(
            f"{path} is damaged: its data does not fit its stated size, {page.shape}. "
            "Copy it again."
        )


def _is_photo(values: np.ndarray) -> bool:
    """Writers call any four bands RGBA, but real alpha is opaque over much of a photo."""
    if values.dtype.kind not in "uf" or values.shape[-1] not in (2, 3, 4):
        return False
    last = values[..., -1]
    return values.shape[-1] == 3 or bool((last == last.max()).mean() > 0.1)
