"""Parse an ENVI header as cameras, converters and text editors leave it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fusion.io.locations import Location
from fusion.io.raw import MAX_BANDS, in_nanometres
from registry import FusionError

MAX_HEADER_BYTES = 2_000_000

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
"""For each interleave, the order in the file of (lines, samples, bands)."""

_EXPOSURES = ("tint", "tint1", "tint2", "shutter", "exposure", "exposure time", "integration time")


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int, int]
    dtype: np.dtype
    interleave: str
    offset: int
    wavelengths: tuple[float, ...] | None
    divisor: float
    no_data: float | None
    bad_bands: tuple[int, ...]
    exposure: tuple[float, ...]


def read_header(path: Location) -> Header:
    with path.open("rb") as file:
        content = file.read(MAX_HEADER_BYTES + 1)
    if len(content) > MAX_HEADER_BYTES:
        raise FusionError(f"{path} is over {MAX_HEADER_BYTES // 10**6} MB, the limit for a header.")
    return parse_header(content, str(path))


def parse_header(content: bytes, name: str) -> Header:
    # Only free text such as the description is ever outside ASCII, and it is not used.
    text = content.decode("utf-8-sig", errors="replace").strip("\0\x1a \t\r\n")
    if "\0" in text:
        raise FusionError(f"{name} is not plain text, as an ENVI header is. Save it as UTF-8.")
    if not text:
        raise FusionError(f"{name} is empty. Copy it again.")
    if text[:4].upper() != "ENVI":
        kind = "an ESRI header" if "NROWS" in text.upper() else "not an ENVI header"
        raise FusionError(
            f"{name} is {kind}: it does not begin with the word ENVI. Export the cube as ENVI."
        )

    fields = _Fields(text, name)
    lines, samples, bands = (fields.integer(key, 1) for key in ("lines", "samples", "bands"))
    if bands > MAX_BANDS:
        raise FusionError(f"{name} has {bands} bands, over the limit of {MAX_BANDS:,}.")
    divisor = fields.number("reflectance scale factor")
    if divisor is not None and not 0 < divisor < np.inf:
        raise FusionError(f"{name} has reflectance scale factor = {divisor}. It must be above 0.")
    good = fields.per_band("bbl", bands)
    return Header(
        shape=(lines, samples, bands),
        dtype=_dtype(fields),
        interleave=_interleave(fields, bands),
        offset=fields.integer("header offset", 0, default=0),
        wavelengths=_wavelengths(fields, bands),
        divisor=divisor or 1.0,
        no_data=fields.number("data ignore value"),
        bad_bands=() if good is None else tuple(np.flatnonzero(good == 0).tolist()),
        exposure=_exposure(fields),
    )


class _Fields:
    """A header's values by key. Only the keys that are asked for have to make sense."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._values: dict[str, set[str]] = {}
        for key, value in _pairs(text, name):
            if value:
                key = "wavelength" if key == "wavelengths" else key
                self._values.setdefault(key, set()).add(value)

    def text(self, key: str) -> str:
        values = self._values.get(key, {""})
        if len(values) > 1:
            raise FusionError(f"{self.name} gives `{key}` twice, with different values. Keep one.")
        return next(iter(values))

    def number(self, key: str) -> float | None:
        text = self.text(key)
        return self._float(text, key) if text else None

    def integer(self, key: str, least: int, default: int | None = None) -> int:
        number = self.number(key)
        if number is None:
            if default is None:
                raise FusionError(f"{self.name} does not give `{key}`. Add the line `{key} = ...`.")
            return default
        if not number.is_integer() or number < least:
            raise FusionError(
                f"{self.name} has {key} = {number:g}. It must be a whole number from {least}."
            )
        return int(number)

    def per_band(self, key: str, bands: int) -> np.ndarray | None:
        numbers = [self._float(word, key) for word in self.text(key).replace(",", " ").split()]
        if numbers and len(numbers) != bands:
            raise FusionError(
                f"{self.name} has {bands} bands, but {len(numbers)} values under `{key}`. "
                "Correct the list, or delete it."
            )
        return np.array(numbers) if numbers else None

    def _float(self, word: str, key: str) -> float:
        try:
            return float(word)
        except ValueError:
            raise FusionError(
                f"{self.name} has {word!r:.40} under `{key}`, where a number belongs."
            ) from None


def _pairs(text: str, name: str) -> Iterator[tuple[str, str]]:
    lines = (line for line in re.split("[\r\n]+", text) if not line.lstrip().startswith(";"))
    key = ""
    for line in lines:
        if line.lstrip().startswith("{"):  # The list of the key on the line above.
            value = line
        else:
            key, _, value = line.partition("=")
            key = " ".join(key.lower().replace("_", " ").split())
        if not value.lstrip().startswith("{"):
            yield key, value.partition(";")[0].strip().strip("\"'")
            continue

        parts = [value]
        depth = value.count("{") - value.count("}")
        while depth > 0:
            part = next(lines, None)
            if part is None:
                raise FusionError(f"In {name}, the {{ after `{key}` is never closed. Add the }}.")
            parts.append(part)
            depth += part.count("{") - part.count("}")
        inside = "\n".join(parts).partition("{")[2].rpartition("}")[0]
        yield key, " ".join(re.sub(";.*", "", inside).split())


def _dtype(fields: _Fields) -> np.dtype:
    code = fields.integer("data type", 0)
    if code not in DATA_TYPES:
        raise FusionError(
            f"{fields.name} has data type = {code}, which is no type of real numbers. "
            f"Those are {', '.join(map(str, DATA_TYPES))}."
        )
    order = fields.integer("byte order", 0, default=0)
    if order > 1:
        raise FusionError(f"{fields.name} has byte order = {order}. It must be 0 or 1.")
    return np.dtype("<>"[order] + DATA_TYPES[code])


def _exposure(fields: _Fields) -> tuple[float, ...]:
    """One time for each sensor, in the camera's own unit. A word such as `auto` is no time."""
    found = (re.match(r"\d{1,9}(\.\d+)?", fields.text(key)) for key in _EXPOSURES)
    return tuple(float(match[0]) for match in found if match and float(match[0]))


def _interleave(fields: _Fields, bands: int) -> str:
    interleave = fields.text("interleave").lower() or ("bsq" if bands == 1 else "")
    if interleave not in AXES:
        given = f"has interleave = {interleave:.40}" if interleave else "gives no interleave"
        raise FusionError(f"{fields.name} {given}. It must be bsq, bil or bip.")
    return interleave


def _wavelengths(fields: _Fields, bands: int) -> tuple[float, ...] | None:
    values = fields.per_band("wavelength", bands)
    unit = fields.text("wavelength units").lower()
    if values is None or unit == "index" or not values.any():
        return None
    counts_up = values[0] in (0, 1) and np.array_equal(values - values[0], np.arange(bands))
    if counts_up and not unit.startswith("micro"):
        return None  # Band numbers, which some converters write for want of wavelengths.
    if not (np.isfinite(values).all() and values.min() > 0):
        raise FusionError(f"{fields.name} has a wavelength that is not above 0. Correct the list.")
    if unit.startswith("wavenumber"):
        values = 1e7 / values
    elif unit.startswith("angstrom"):
        values = values / 10
    return in_nanometres(values)
