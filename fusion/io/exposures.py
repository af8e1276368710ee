"""Exposure times as cameras write them, and how a scan's compares with its reference's."""

import math
import re
from collections.abc import Callable, Iterable

import numpy as np

from registry import FusionError

MOST_APART = 50
"""Exposures more times apart than this are in different units."""

_KEYS = ("tint", "exposure time", "exposure", "integration time", "shutter speed", "shutter")
_KEY = re.compile(rf"({'|'.join(_KEYS).replace(' ', ' ?')}) ?(\d?) ?[(\[]?([^\s()\[\]]*)[)\]]?")
_NUMBER = r"\+?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
_TIME = re.compile(rf"({_NUMBER})(?: ?/ ?({_NUMBER}))? ?[(\[]?([^\s\d()\[\]]*)[)\]]?")
_UNITS = {
    1.0: ("s", "sec", "second"),
    1e-3: ("ms", "msec", "millisecond"),
    1e-6: ("us", "µs", "μs", "usec", "µsec", "μsec", "microsecond"),
    1e-9: ("ns", "nsec", "nanosecond"),
}
_SECONDS = {word + s: unit for unit, words in _UNITS.items() for word in words for s in ("", "s")}

Exposure = tuple[tuple[float, ...], float | None]
"""A time for each sensor, and their unit in seconds if it is stated."""


def find_exposure(keys: Iterable[str], text_of: Callable[[str], str]) -> Exposure:
    """A header's exposure. A word such as `auto` is none, and an unreadable figure is NaN.

    Args:
        keys: The header's keys, in lower case.
        text_of: Gives a key's value.
    """
    matches = [match for key in sorted(keys) if (match := _KEY.fullmatch(key))]
    for wanted in _KEYS:
        named = [m for m in matches if m[1].replace(" ", "") == wanted.replace(" ", "")]
        timed = [m for m in named if not m[3] or m[3] in _SECONDS]
        stated = text_of(f"{wanted} units") or text_of(f"{wanted} unit")
        times = [
            _time(part.strip(), match[3] or stated.lower())
            for match in timed
            for part in text_of(match[0]).lower().split(", ")
            if re.search("[1-9]", part)
        ]
        if times:
            return tuple(time for time, _ in times), times[0][1]
    return (), None


def _time(text: str, unit: str) -> tuple[float, float | None]:
    match = _TIME.fullmatch(text)
    if not match:
        return math.nan, None
    above, below = (float(number.replace(",", ".")) for number in (match[1], match[2] or "1"))
    unit = match[3] or unit
    if not below or (unit and unit not in _SECONDS):
        return math.nan, None
    return above / below, _SECONDS.get(unit)


def exposure_ratio(scan: Exposure, white: Exposure, name: str) -> float:
    """How many times as long the scan was exposed as its white. 1 unless both state a time.

    Args:
        scan: The scan's exposure.
        white: That of its white reference.
        name: The scan's file, for messages.
    """
    (own, own_unit), (other, other_unit) = scan, white
    if not own or not other:
        return 1.0

    cause = "Write both as one number with its unit, as in `exposure time = 20 ms`."
    is_comparable = (own_unit is None) == (other_unit is None) or own == other
    if len(own) == len(other) and is_comparable:
        ratios = np.divide(own, other) * (own_unit / other_unit if own_unit and other_unit else 1)
        if 1 / MOST_APART <= ratios[0] <= MOST_APART:
            if np.allclose(ratios, ratios[0], 1e-3):
                return float(ratios[0])
            cause = "Record a reference with the scan's settings."
    raise FusionError(
        f"The exposures of {name} ({_text(scan)}) and of its white reference ({_text(white)}) "
        f"cannot be compared. {cause}"
    )


def _text(exposure: Exposure) -> str:
    times, unit = exposure
    figures = " and ".join("unreadable" if math.isnan(time) else f"{time:g}" for time in times)
    return f"{figures} {_UNITS[unit][0]}" if unit in _UNITS else figures
