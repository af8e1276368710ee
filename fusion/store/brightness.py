"""Tell a file that is blank or on another scale from one that is merely dark or bright.

`prepare` judges each file against the rest of its set, and `predict` against the training set.
"""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

OFF = 5
"""A file on another scale is at least this many times darker or brighter than the usual one."""
LEAST_GAP = 2.5
"""It also lies at least this many times beyond the set's range, and more if the set is varied."""
DARKEST, BRIGHTEST = 30, 8
"""No scene lies more times below or above the set's range, whatever it shows."""
REFLECTANCE = (0.01, 2)
"""The levels of reflectance, from a bare black belt to bright metal."""

_SLIPS = (10, 16)
"""A zero too many in a scale factor, and 12 bits taken for 16."""
_TENFOLD = 7.5
"""Ten times a file that is tenfold off lands in the set's range, or nearly."""
_LEAST_TOLERANCE = 0.12


class Brightness(BaseModel):
    """How one file's real values look.

    Args:
        level: A typical bright value, which neither glare nor a black background moves far.
        peak: The highest value.
        is_blank: Whether it holds one value, or one colour, throughout.
        profile: The mean spectrum and the contrast, in units of `level`. Scaling leaves it alone.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    level: float
    peak: float
    is_blank: bool
    profile: tuple[float, ...]


class Spread(BaseModel):
    """How the files of a set look.

    Args:
        low: The level of the darkest.
        usual: The median level.
        high: The level of the brightest.
        gap: How many times beyond that range a level is suspect.
        profile: The median profile. If empty, a suspect file is taken to show something else.
        tolerance: How far from that a file's profile may be, and still be like the set's.
        has_blank: Whether blank files are normal here.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    low: float
    usual: float
    high: float
    gap: float = LEAST_GAP
    profile: tuple[float, ...] = ()
    tolerance: float = 0
    has_blank: bool = False

    @classmethod
    def of(cls, files: Sequence[Brightness]) -> "Spread":
        """That of the `files` that hang together, so that a damaged one does not widen it."""
        has_blank = 2 * sum(file.is_blank for file in files) > len(files)
        lit = [file for file in files if file.level and (has_blank or not file.is_blank)]
        if not lit:
            return cls(low=0, usual=0, high=0, has_blank=has_blank and any(f.peak for f in files))

        levels = np.sort([file.level for file in lit])
        middle, quarter = len(levels) // 2, len(levels) // 4
        usual = levels[middle]
        gap = max(LEAST_GAP, min(usual / levels[quarter], levels[-1 - quarter] / usual) ** 2)
        groups = np.split(levels, np.flatnonzero(levels[1:] / levels[:-1] > gap) + 1)
        core = next(group for group in groups if usual in group)
        darker, brighter = levels[levels < core[0]], levels[levels > core[-1]]
        low = darker[darker > core[0] / DARKEST]
        high = brighter[brighter < core[-1] * DARKEST]

        profiles = np.array([file.profile for file in lit if core[0] <= file.level <= core[-1]])
        profile = np.median(profiles, axis=0)
        distances = [_distance(own, profile) for own in profiles]
        return cls(
            low=low[0] if _is_a_kind_of_its_own(low, core) else core[0],
            usual=usual,
            high=high[-1] if _is_a_kind_of_its_own(high, core) else core[-1],
            gap=gap,
            profile=tuple(profile.round(4).tolist()),
            tolerance=max(_LEAST_TOLERANCE, 2 * float(np.percentile(distances, 90))),
            has_blank=has_blank,
        )

    def fault(self, file: Brightness, is_8_bit: bool, others: str) -> str | None:
        """What cannot be right about a file, as the end of a sentence. None if it may be.

        Args:
            file: How the file looks.
            is_8_bit: Whether it is an 8-bit picture, which cannot be on too high a scale.
            others: What the message calls the set.
        """
        if file.is_blank:
            return None if self.has_blank else f"is blank: it is {file.peak:.3g} throughout"
        if not (file.level and self.usual):
            return None
        if self._is_too_dark(file):
            cause = "on another scale, such as a wrong scale factor or 12 bits in 16 give"
        elif self._is_too_bright(file) and not is_8_bit:
            cause = "raw counts, or on another scale"
        else:
            return None
        return (
            f"has values around {file.level:.3g}, but {others} are around {self.low:.3g} to "
            f"{self.high:.3g}, so they are {cause}"
        )

    def _is_too_dark(self, file: Brightness) -> bool:
        # A night scene has lamps, and open water has a shore or a spectrum of its own.
        limit = min(self.low / min(self.gap, DARKEST), self.usual / OFF, self.high / _TENFOLD)
        if file.level >= limit or file.peak >= self.usual / 2:
            return False
        is_reflectance = file.level >= REFLECTANCE[0] and self.high <= REFLECTANCE[1]
        return self._is_alike(file) or not (is_reflectance or file.level > self.low / DARKEST)

    def _is_too_bright(self, file: Brightness) -> bool:
        limit = max(self.high * min(self.gap, BRIGHTEST), self.usual * OFF, self.low * _TENFOLD)
        if file.level <= limit:
            return False
        is_reflectance = REFLECTANCE[0] <= self.high <= REFLECTANCE[1]
        highest = REFLECTANCE[1] if is_reflectance else self.high * BRIGHTEST
        return self._is_alike(file) or file.level > highest

    def _is_alike(self, file: Brightness) -> bool:
        return bool(self.profile) and _distance(file.profile, self.profile) <= self.tolerance


def _is_a_kind_of_its_own(levels: np.ndarray, core: np.ndarray) -> bool:
    """Several files far from the rest are real, unless one slip of scale explains them all."""
    factors = (factor**sign for factor in (*_SLIPS, 100) for sign in (1, -1))
    slipped = (levels * factor for factor in factors)
    fits = (core[0] / 1.1 <= own.min() and own.max() <= core[-1] * 1.1 for own in slipped)
    return len(levels) > 1 and not any(fits)


def _distance(first: Sequence[float] | np.ndarray, second: Sequence[float] | np.ndarray) -> float:
    return math.dist(first, second) / math.sqrt(len(first))
