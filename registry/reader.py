"""The contract of a file format: what its reader is given, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

BandAxis = Literal["first", "middle", "last"]


@dataclass(frozen=True)
class Georeference:
    """Where a grid lies on the Earth.

    Args:
        transform: (a, b, c, d, e, f), as rasterio orders them. The corner (column, row) of a pixel
            lies at x = a·column + b·row + c and y = d·column + e·row + f.
        crs: The coordinate system, as WKT or as in `EPSG:32617`. None if the file names none.
    """

    transform: tuple[float, float, float, float, float, float]
    crs: str | None = None


@dataclass(frozen=True, eq=False)
class RawCube:
    """A file's values as it holds them, and what it says about them.

    Real values are (values × gain + offset) / divisor.

    Args:
        values: (lines, samples, bands) numbers. A memory map, transposed as needed, is read a
            strip at a time, so it can be larger than memory.
        wavelengths: The centre of each band, in nm.
        divisor: The value that means a reflectance of 1, or white in a picture.
        gain: A factor for each band.
        offset: A term for each band.
        no_data: The value that means "not measured".
        valid_range: The lowest and highest value that is a measurement.
        transparent: (lines, samples) bool, true where no band was measured.
        bad_bands: The bands to leave out, counted from 0.
        exposure: The exposure time of each of the camera's sensors, for calibration.
        exposure_unit: That time's unit in seconds, if the file gives one.
        georeference: Where the grid lies on the Earth.
        is_picture: True for a photo or a mask, as opposed to spectra.
        is_lossy: True if compression has changed the values, as JPEG does.
        palette_indices: (lines, samples) numbers that the colours in `values` stand for.
        alpha: The (lines, samples) band that the file calls alpha, which `values` leaves out.
        parts: Of several stacked files, how many bands each gave.
        name: What messages call the file. By default, its path.
    """

    values: np.ndarray
    wavelengths: tuple[float, ...] | None = None
    divisor: float = 1.0
    gain: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None
    no_data: float | None = None
    valid_range: tuple[float, float] | None = None
    transparent: np.ndarray | None = None
    bad_bands: tuple[int, ...] = ()
    exposure: tuple[float, ...] = ()
    exposure_unit: float | None = None
    georeference: Georeference | None = None
    is_picture: bool = False
    is_lossy: bool = False
    palette_indices: np.ndarray | None = None
    alpha: np.ndarray | None = None
    parts: tuple[int, ...] = ()
    name: str = ""

    def flaw(self) -> str | None:
        """What breaks the contract, if anything does."""
        values = self.values
        if not isinstance(values, np.ndarray) or values.ndim != 3 or not values.size:
            return f"values must be an array of (lines, samples, bands), not {np.shape(values)}"
        if values.dtype.kind not in "uif":
            return f"values must be real numbers, not {values.dtype}"

        bands = values.shape[2]
        for key in ("wavelengths", "gain", "offset"):
            listed = getattr(self, key)
            if listed is not None and (len(listed) != bands or not np.isfinite(listed).all()):
                return f"{key} must be {bands} finite numbers, one for each band"
        if not 0 < self.divisor < np.inf:
            return f"the divisor must be above 0, not {self.divisor}"
        if not all(0 <= band < bands for band in self.bad_bands):
            return f"bad_bands must be band numbers from 0 to {bands - 1}"
        mask = self.transparent
        if mask is not None and (mask.shape, mask.dtype) != (values.shape[:2], bool):
            return f"transparent must be a bool array of {values.shape[:2]}"
        return None


class Reader:
    """One file format. A subclass sets `signatures` or `suffixes`, and defines `read`.

    Args:
        path: The file.
        variable: The user's choice among several arrays in one file.
        band_axis: The user's word on where the bands are, for a format that does not say.
        bands: How many bands are expected, if that is known. It is 1 for a mask.
    """

    signatures: ClassVar[tuple[bytes, ...]] = ()
    """What the format's files begin with. Such a file is read whatever its name is."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """In lower case, with the dot. They find the format's files in a folder."""
    reads_archives: ClassVar[bool] = False
    """Whether `path` may also be a `zipfile.Path`."""
    supplied = ("variable", "band_axis", "bands")

    def __init__(
        self,
        path: Path,
        variable: str | None = None,
        band_axis: BandAxis | None = None,
        bands: int | None = None,
    ) -> None:
        self.path = path
        self.variable = variable
        self.band_axis = band_axis
        self.bands = bands

    @classmethod
    def recognises(cls, path: Path, start: bytes) -> bool:
        """Whether a file is of this format: by its signature or, if there is none, its suffix.

        Args:
            path: The file.
            start: Its first 512 bytes.
        """
        if cls.signatures:
            return start.startswith(cls.signatures)
        return path.suffix.lower() in cls.suffixes

    def files(self) -> tuple[Path, ...]:
        """Every file that `read` depends on, so that a change to one is noticed."""
        return (self.path,)

    def read(self) -> RawCube:
        """The values, and what the file says about them."""
        raise NotImplementedError
