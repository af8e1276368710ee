"""Notice values that are no measurements, such as a -9999 that the file does not declare."""

from dataclasses import dataclass

import numpy as np

from registry import FusionError

_CERTAIN = np.array(
    [-9999, -99999, -999999, -32768, -32767, -(2**31), 9999, 99999, 32767, 65535, 2**31, 2**32],
    np.float32,
)
"""What programs write for "not measured"."""
_POSSIBLE = np.array([-999, -99, -1], np.float32)
"""These are also written, but noise can reach them by chance."""
_KNOWN = {*_CERTAIN.tolist(), *_POSSIBLE.tolist()}
_ABSURD = 1e12
_FAR = 100


@dataclass(frozen=True)
class Bulk:
    """The range of nearly all of a file's values, against which its extremes are judged.

    Args:
        name: The file, for messages.
        low: The lowest usual value, as the file holds it.
        high: The highest.
        is_float: Whether the file holds floats.
        is_clipped: Whether the user clips the values, which makes mere spikes harmless.
    """

    name: str
    low: float
    high: float
    is_float: bool
    is_clipped: bool

    @classmethod
    def of(cls, name: str, values: np.ndarray, is_float: bool, is_clipped: bool) -> "Bulk":
        """From a sample of a file's `values`, which may hold NaN."""
        ordered = np.sort(values[np.abs(values) < _ABSURD])
        for end in (0, -1, 0, -1):
            if not ordered.size:
                break
            extreme = ordered[end]
            cut = np.searchsorted(ordered, extreme, "left" if end else "right")
            rest = ordered[:cut] if end else ordered[cut:]
            is_far = rest.size and abs(extreme) > _FAR * max(-rest[0], rest[-1], 1)
            ordered = rest if is_far or float(extreme) in _KNOWN else ordered
        if not ordered.size:
            return cls(name, 0, 0, is_float, is_clipped)
        tail = ordered.size // 200
        return cls(name, float(ordered[tail]), float(ordered[-1 - tail]), is_float, is_clipped)

    @property
    def limits(self) -> tuple[float, float]:
        """Values between these two need no closer look."""
        return min(4 * self.low, -0.99), max(2 * self.high, _FAR)

    def check(self, values: np.ndarray, lowest: float, highest: float) -> None:
        """Refuse (rows, columns, bands) `values` whose `lowest` or `highest` is a marker."""
        low, high = self.limits
        for extreme in [lowest] * bool(lowest < low) + [highest] * bool(highest > high):
            if self._is_marker(values, np.float32(extreme)):
                raise FusionError(
                    f"{self.name} holds {extreme:.7g}, while its other values run from "
                    f"{self.low:.3g} to {self.high:.3g}. If that means not measured, say so: "
                    f"`no_data: {extreme:.9g}` in dataset.yaml, or in the file, as ENVI's "
                    "`data ignore value` or a GeoTIFF's nodata. "
                    "If it is a measurement, set `check_values: false`."
                )

    def _is_marker(self, values: np.ndarray, extreme: np.float32) -> bool:
        if self.low == self.high == 0 and extreme > 0:  # Black and white, as a mask is.
            return False
        here = values == extreme
        reach = max(-self.low, self.high, 1)
        is_flat = bool(here.all(axis=2).any())
        if abs(extreme) >= _ABSURD:
            return bool(abs(extreme) > 1e6 * reach)
        if extreme in _CERTAIN:
            # Glare also reaches a type's highest value, but through the values below it.
            between = (values / extreme > 0.5) & ~here & ~np.isin(values, _CERTAIN)
            return bool(extreme < 0 or not between.any())
        if extreme == -1:
            return self.is_float and is_flat and values.shape[2] > 3
        if extreme in _POSSIBLE:
            return self.is_float or is_flat

        is_spectrum = values.shape[2] >= 3
        if is_flat and is_spectrum and abs(extreme) > _FAR * reach:
            return True
        return not self.is_clipped and not -_FAR * reach <= extreme <= 1e6 * reach
