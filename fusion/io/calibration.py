"""From sensor counts to reflectance, with white and dark references."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fusion.io import envi
from fusion.io.formats import REFERENCE_PREFIXES, files_of, read_raw
from fusion.io.locations import Location, entries, folder_of
from fusion.io.raw import RawCube, Reading
from registry import FusionError


@dataclass(frozen=True, eq=False)
class References:
    """The dark level, and white's height above it, as float32 (samples, bands) in counts."""

    dark: np.ndarray
    span: np.ndarray
    exposure: tuple[float, ...] = ()
    """That at which white reaches `span`, if its header says."""

    def for_scan(self, cube: RawCube) -> "References":
        """White as it would be at the scan's exposure, since counts above dark grow with time."""
        if not cube.exposure or len(cube.exposure) != len(self.exposure):
            return self
        ratios = np.divide(cube.exposure, self.exposure)
        if not np.allclose(ratios, ratios[0], 1e-3):
            raise FusionError(
                f"{cube.name} has the exposures {cube.exposure}, and its white reference "
                f"{self.exposure}. Record a reference with the scan's settings."
            )
        return References(self.dark, self.span * np.float32(ratios[0]), cube.exposure)

    @cached_property
    def gain(self) -> np.ndarray:
        """NaN where white is no brighter than dark, so that nothing was measured."""
        return 1 / np.where(self.span > 0, self.span, np.float32("nan"))

    @property
    def dead_bands(self) -> list[int]:
        return np.flatnonzero(np.isnan(self.gain).mean(axis=0) > 0.5).tolist()


def reference_files(path: Location, reading: Reading) -> tuple[Location | None, Location | None]:
    """The white and dark references: those given, or else those of a Specim capture."""
    if not reading.calibrate:
        return None, None
    if reading.white or reading.dark:
        return reading.white, reading.dark
    header = files_of(path)[0]
    if not envi.is_header(header) or header.name.upper().startswith(REFERENCE_PREFIXES):
        return None, None

    white, dark = _beside(header, "WHITEREF_"), _beside(header, "DARKREF_")
    if (white is None) != (dark is None):
        missing = "WHITEREF_" if white is None else "DARKREF_"
        raise FusionError(
            f"{header} has {white or dark} beside it, but no {missing}{header.name}. Copy that "
            "too, or in dataset.yaml give `white:` and `dark:`, or `calibrate: false`."
        )
    return white, dark


def dark_of(white: Location) -> Location | None:
    """The second dark reference, which Specim records when white has an exposure of its own."""
    path = folder_of(white) / white.name.replace("WHITEREF_", "WHITEDARKREF_")
    return path if path.name != white.name and path.is_file() else None


def _beside(header: Location, prefix: str) -> Location | None:
    if (own := folder_of(header) / (prefix + header.name)).is_file():
        return own
    found = [entry for entry in entries(folder_of(header), prefix) if envi.is_header(entry)]
    if not found:
        return None
    stated = envi.read_header(header)
    if stated.dtype.kind == "f" or stated.divisor != 1 or stated.shape[2] == 1:
        return None  # A mask or a finished result, saved into the capture's folder.

    if len(found) > 1:
        found = [entry for entry in found if entry.name.upper() == own.name.upper()] or found
    if len(found) > 1:
        raise FusionError(
            f"{header} has several {prefix} files beside it, and none is {own.name}. "
            "Rename the right one, or give `white:` and `dark:` in dataset.yaml."
        )
    return found[0]


def read_references(
    cube: RawCube, white: Location | None, dark: Location | None, reading: Reading
) -> References:
    def opened(path: Location) -> RawCube:
        raw = read_raw(path, reading, cube.values.shape[2])
        check_fit(raw.values.shape[1:], cube, f"The reference {path}")
        return raw

    level = _mean_line(opened(dark)) if dark else np.zeros(cube.values.shape[1:])
    if not white:
        span = np.full_like(level, reading.divide_by or cube.divisor)
        return References(level.astype(np.float32), span.astype(np.float32))

    bright, own_dark = opened(white), dark_of(white)
    span = _mean_line(bright) - (_mean_line(opened(own_dark)) if own_dark else level)
    if (span > 0).mean() < 0.25:
        raise FusionError(
            f"The white reference {white} is no brighter than the dark one. Are the two swapped?"
        )
    return References(level.astype(np.float32), span.astype(np.float32), bright.exposure)


def check_fit(shape: tuple[int, ...], cube: RawCube, reference: str) -> None:
    if shape != cube.values.shape[1:]:
        _, samples, bands = cube.values.shape
        raise FusionError(
            f"{reference} has {shape[0]} samples x {shape[1]} bands, but {cube.name} has "
            f"{samples} samples x {bands} bands. A reference must be recorded with the same "
            "width and binning as the scan."
        )


def _mean_line(raw: RawCube) -> np.ndarray:
    total, count = np.zeros((2, *raw.values.shape[1:]))
    for line in raw.values:
        usable = np.isfinite(line) & (line != raw.no_data if raw.no_data else True)
        np.add(total, line, out=total, where=usable)
        count += usable
    return total / np.where(count, count, np.nan)
