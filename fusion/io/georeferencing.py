"""Where rasters lie on the Earth: reading it, comparing it, and writing it into a GeoTIFF."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from registry import FusionError, Georeference, RawCube

SAME_GROUND = 1.5
"""Rasters cover the same ground if their corners agree to this many pixels."""

_CACHE_MB = 64
"""Each block is read once, so GDAL's usual share of all memory would only be held for nothing."""


@contextmanager
def opened_by_gdal(source: Path | str, driver: str | None = None) -> Iterator[Any]:
    """A rasterio dataset.

    Args:
        source: A file, or GDAL's name for a part of one.
        driver: GDAL's name for the format, if it is known.
    """
    import rasterio

    # A folder of thousands of files would otherwise be listed for each of them.
    options = {"GDAL_DISABLE_READDIR_ON_OPEN": True, "GDAL_CACHEMAX": _CACHE_MB << 20}
    name = source.absolute() if isinstance(source, Path) else source
    with rasterio.Env(**options), rasterio.open(name, driver=driver) as dataset:
        yield dataset


def georeference_of(dataset: Any) -> Georeference | None:
    """That of an open rasterio `dataset`, if it has one."""
    if dataset.transform.is_identity and not dataset.crs:
        return None
    return Georeference(dataset.transform[:6], dataset.crs.to_wkt() if dataset.crs else None)


def regridded(georeference: Georeference, to_own: np.ndarray) -> Georeference:
    """The georeference of another grid.

    Args:
        georeference: That of a raster.
        to_own: The affine 3 × 3 map from the other grid's pixel centres to the raster's.
    """
    to_corner = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    matrix = _matrix(georeference) @ to_corner @ to_own @ np.linalg.inv(to_corner)
    return Georeference(tuple(matrix[:2].ravel().tolist()), georeference.crs)


def pixels_apart(
    first: Georeference, first_shape: Sequence[int], second: Georeference, shape: Sequence[int]
) -> float:
    """How far apart the corners of two rasters lie, in pixels of the coarser.

    Args:
        first: The first raster's georeference.
        first_shape: Its lines and samples.
        second: The second raster's georeference.
        shape: Its lines and samples.
    """
    own, other = _matrix(first) @ _corners(first_shape), _matrix(second) @ _corners(shape)
    if first.crs and second.crs and first.crs != second.crs:
        from rasterio.warp import transform

        other[:2] = transform(second.crs, first.crs, other[0], other[1])
    in_first = np.abs(np.linalg.solve(_matrix(first), other - own)).max()
    return float(in_first * min(1, shape[1] / first_shape[1]))


def check_same_ground(first: RawCube, second: RawCube, advice: str) -> None:
    """Refuse `first` and `second`, with this `advice`, if they say that they lie apart."""
    if first.georeference and second.georeference:
        shapes = first.values.shape, second.values.shape
        apart = pixels_apart(first.georeference, shapes[0], second.georeference, shapes[1])
        if apart > SAME_GROUND:
            raise FusionError(
                f"By their georeferencing, {first.name} and {second.name} lie {apart:,.0f} pixels "
                f"apart. {advice}"
            )


def _matrix(georeference: Georeference) -> np.ndarray:
    return np.reshape([*georeference.transform, 0.0, 0.0, 1.0], (3, 3))


def _corners(shape: Sequence[int]) -> np.ndarray:
    return np.array([[0, shape[1], 0, shape[1]], [0, 0, shape[0], shape[0]], [1, 1, 1, 1]], float)


def write_geotiff(
    path: Path,
    values: np.ndarray,
    georeference: Georeference,
    no_data: float | None = None,
    names: Sequence[str] = (),
    colours: Mapping[int, Sequence[int]] | None = None,
) -> None:
    """Write a compressed GeoTIFF.

    Args:
        path: The file.
        values: (lines, samples) or (lines, samples, bands).
        georeference: Where they lie.
        no_data: The value that means "not measured".
        names: What each band holds or, with `colours`, what each value means.
        colours: The red, green and blue of each value, for a map of classes.
    """
    import rasterio

    bands = np.moveaxis(np.atleast_3d(values), 2, 0)
    profile = {
        **dict(zip(("count", "height", "width"), bands.shape, strict=True)),
        "dtype": values.dtype,
        "crs": georeference.crs,
        "transform": rasterio.Affine(*georeference.transform),
        "nodata": no_data,
    }
    options = {"compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    # Through memory, since GDAL only logs a write to a full disk.
    with rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", **profile, **options) as dataset:
            if colours:
                dataset.write_colormap(1, colours)
                dataset.update_tags(1, **{f"CLASS_{value}": n for value, n in enumerate(names)})
            elif names:
                dataset.descriptions = tuple(names)
            dataset.write(bands)
        path.write_bytes(memory.getbuffer())


warnings.filterwarnings("ignore", "Dataset has no geotransform")
warnings.filterwarnings("ignore", "The dataset's nodata attribute is shadowing")
