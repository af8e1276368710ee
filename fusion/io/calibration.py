"""From sensor counts to reflectance, with white and dark references."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fusion.io.exposures import exposure_ratio
from fusion.io.formats import read_raw
from fusion.io.locations import Location, folder_of
from fusion.io.raw import Reading
from registry import FusionError, RawCube

ABOVE_NOISE = 3
"""White must lie this many standard deviations of the noise above dark."""
SATURATED_SHARE = 0.1
"""A band of white is saturated if more than this share of its columns is."""

_FAINTEST = 0.002
"""Where one line cannot show the noise, white must reach this share of its brightest bands."""
_CEILINGS = {
    (2**bits - 1) << shift for bits in (8, 10, 12, 14, 16) for shift in (0, 16 - bits)
} | {65534}  # fmt: skip
_LEAST_COUNTS = 20


@dataclass(frozen=True, eq=False)
class References:
    """What calibrates a scan.

    Args:
        dark: The dark level, as float32 (samples, bands) in counts.
        span: White's height above it. 0 where nothing can be measured.
        exposure: That at which white reaches `span`, if its header says.
        exposure_unit: The exposure's unit in seconds, if the header says.
        divisor: The scale that the raw scans state, if that is known. Results state another.
        has_white: False if `span` is only the scans' own scale.
        saturated: The bands in which white is at the sensor's ceiling.
    """

    dark: np.ndarray
    span: np.ndarray
    exposure: tuple[float, ...] = ()
    exposure_unit: float | None = None
    divisor: float | None = None
    has_white: bool = True
    saturated: tuple[int, ...] = ()

    def for_scan(self, cube: RawCube) -> "References":
        """White as it would be at the `cube`'s exposure, since counts grow with time."""
        own = cube.exposure, cube.exposure_unit
        ratio = exposure_ratio(own, (self.exposure, self.exposure_unit), cube.name)
        if ratio == 1:
            return self
        span = self.span * np.float32(ratio)
        return replace(self, span=span, exposure=own[0], exposure_unit=own[1])

    def are_needless_for(self, cube: RawCube) -> bool:
        """Whether the `cube` is reflectance already, by its stated scale or by its values."""
        if cube.divisor != 1 and not cube.is_picture:
            if self.divisor is None:  # Raw files state their sensor's ceiling, if anything.
                return cube.divisor not in _CEILINGS
            return cube.divisor != self.divisor
        if cube.values.dtype.kind != "f" or np.median(self.dark + self.span) < _LEAST_COUNTS:
            return False
        lines = cube.values[:: 1 + len(cube.values) // 4]
        return bool(np.mean(lines > 2) < 0.05)

    @cached_property
    def gain(self) -> np.ndarray:
        """NaN where nothing can be measured."""
        return 1 / np.where(self.span > 0, self.span, np.float32("nan"))

    @property
    def dead_bands(self) -> list[int]:
        """The bands in which most columns measure nothing."""
        return np.flatnonzero(np.isnan(self.gain).mean(axis=0) > 0.5).tolist()


def dark_of(white: Location) -> Location | None:
    """The second dark reference, which Specim records when `white` has an exposure of its own."""
    path = folder_of(white) / white.name.replace("WHITEREF_", "WHITEDARKREF_")
    return path if path.name != white.name and path.is_file() else None


def read_references(
    cube: RawCube,
    white: Location | None,
    dark: Location | None,
    reading: Reading,
    shared: References | None = None,
) -> References:
    """Average a scan's references over their lines.

    Args:
        cube: The scan.
        white: Its white reference, if it has one.
        dark: Its dark reference, if it has one.
        reading: The user's options.
        shared: A run's references, which stand in for the one that is not given.
    """

    def opened(path: Location) -> _Reference:
        raw = read_raw(path, reading, cube.values.shape[2])
        check_fit(raw.values.shape[1:], cube, f"The reference {path}")
        return _Reference.of(raw, cube)

    black = opened(dark) if dark else None
    level = black.mean if black else shared.dark if shared else np.zeros(cube.values.shape[1:])
    level = level.astype(np.float32)
    if not white:
        if shared and shared.has_white:
            span = np.where(shared.span > 0, shared.dark + shared.span - level, 0)
            return replace(shared, dark=level, span=span)
        span = np.full_like(level, reading.divide_by or cube.divisor)
        return References(level, span, divisor=cube.divisor, has_white=False)

    bright = opened(white)
    own_dark = opened(path) if (path := dark_of(white)) else None
    span = (bright.mean - (own_dark.mean if own_dark else level)).astype(np.float32)
    if (span < 0).mean() > 0.75:
        raise FusionError(
            f"The white reference {white} is no brighter than the dark one. Are the two swapped?"
        )
    span[~(span > _noise_floor(span, own_dark or black))] = 0
    if (span > 0).mean() < 0.25:
        raise FusionError(
            f"The white reference {white} lies within the noise of the dark one. "
            "Was the lamp off, or the shutter closed? Record it again."
        )

    span[bright.saturated] = 0
    saturated = np.flatnonzero(bright.saturated.mean(axis=0) > SATURATED_SHARE)
    exposure = bright.raw.exposure, bright.raw.exposure_unit
    divisor = cube.divisor if cube.is_picture else bright.raw.divisor
    return References(level, span, *exposure, divisor, saturated=tuple(saturated.tolist()))


def check_fit(shape: tuple[int, ...], cube: RawCube, reference: str) -> None:
    """Refuse a `reference` whose `shape` is not the (samples, bands) of the `cube`."""
    if shape != cube.values.shape[1:]:
        _, samples, bands = cube.values.shape
        raise FusionError(
            f"{reference} has {shape[0]} samples x {shape[1]} bands, but {cube.name} has "
            f"{samples} samples x {bands} bands. A reference must be recorded with the same "
            "width and binning as the scan."
        )


@dataclass(frozen=True)
class _Reference:
    """One reference's statistics over its lines, each (samples, bands), in the scan's units."""

    raw: RawCube
    mean: np.ndarray
    deviation: np.ndarray
    saturated: np.ndarray

    @classmethod
    def of(cls, raw: RawCube, scan: RawCube) -> "_Reference":
        total, squares, count = np.zeros((3, *raw.values.shape[1:]))
        for line in raw.values:
            usable = np.isfinite(line) & (line != raw.no_data if raw.no_data else True)
            values = np.where(usable, line, 0).astype(float)
            total += values
            squares += values * values
            count += usable
        count[count == 0] = np.nan
        mean = total / count
        deviation = np.sqrt(np.maximum(squares / count - mean * mean, 0))

        top = np.fmax.reduce(raw.values, axis=None)
        saturated = np.zeros(mean.shape, bool)
        if top in _CEILINGS and top != raw.no_data:
            saturated = sum(line == top for line in raw.values) > len(raw.values) / 4  # type: ignore[assignment]
        elif len(raw.values) > 3 and np.mean(deviation > 0) > 0.05:
            saturated = (mean == top) & (deviation == 0)  # Any other ceiling stills the noise.

        gain = np.array(raw.gain or 1.0)
        if raw.is_picture and scan.is_picture:
            gain = gain * scan.divisor / raw.divisor
        return cls(raw, mean * gain + (raw.offset or 0), deviation * np.abs(gain), saturated)


def _noise_floor(span: np.ndarray, dark: _Reference | None) -> np.ndarray | float:
    if dark and len(dark.raw.values) > 1:
        return ABOVE_NOISE * np.median(np.nan_to_num(dark.deviation), axis=0)
    return _FAINTEST * float(np.median(np.nan_to_num(span), axis=0).max())
