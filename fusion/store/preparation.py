"""How a store's files were treated. A run keeps this, so that new files are treated alike."""

import base64
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from fusion.alignment.saved import SavedLens
from fusion.io.calibration import References
from fusion.io.raster import Raster
from fusion.io.raw import Reading
from fusion.store.brightness import Spread

Row = tuple[float, float, float]
Matrix = tuple[Row, Row, Row]

_STATED = ("exposure", "exposure_unit", "divisor", "has_white")


class Record(BaseModel):
    """A frozen model that refuses unknown keys, as all stored JSON does."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Bands(Record):
    """Which of a file's `count` bands are in use, and their wavelengths in nm."""

    count: int
    kept: tuple[int, ...]
    wavelengths: tuple[float, ...] | None

    @classmethod
    def of(cls, raster: Raster) -> "Bands":
        """Those of an open `raster`."""
        count = raster.raw.values.shape[2]
        return cls(count=count, kept=raster.kept, wavelengths=raster.wavelengths)

    def without(self, bands: set[int]) -> "Bands":
        """The same, less these `bands` of the file."""
        left = [index for index, band in enumerate(self.kept) if band not in bands]
        return Bands(
            count=self.count,
            kept=tuple(self.kept[index] for index in left),
            wavelengths=self.wavelengths and tuple(self.wavelengths[index] for index in left),
        )


class SharedReferences(Record):
    """The references of every sample, as base64 of little-endian float32 (2, samples, bands)."""

    samples: int
    data: str
    exposure: tuple[float, ...] = ()
    exposure_unit: float | None = None
    divisor: float | None = None
    has_white: bool = True

    @classmethod
    def of(cls, references: References) -> "SharedReferences":
        """The `references`, packed for JSON."""
        both = np.stack([references.dark, references.span]).astype("<f4")
        data = base64.b64encode(both.tobytes()).decode()
        stated = {key: getattr(references, key) for key in _STATED}
        return cls(samples=both.shape[1], data=data, **stated)

    def unpacked(self) -> References:
        """The references as arrays."""
        dark, span = np.frombuffer(base64.b64decode(self.data), "<f4").reshape(2, self.samples, -1)
        return References(dark, span, **{key: getattr(self, key) for key in _STATED})


def channels_by_file(kept: Sequence[int], file_bands: Sequence[int]) -> tuple[int, ...]:
    """How many of the `kept` bands each stacked file gave, where the files have `file_bands`."""
    ends = list(accumulate(file_bands))
    return tuple(len(list(own)) for _, own in groupby(bisect_right(ends, band) for band in kept))


class Preprocessing(Record):
    """What is done to one modality."""

    reading: Reading
    """Without paths, and without its `bands` and `drop_bands`, which the next field absorbs."""
    bands: Bands
    references: SharedReferences | None = None
    own_references: tuple[str, ...] = ()
    """The kinds, `white` or `dark`, of which each training scan had its own."""
    is_picture: bool
    from_integers: bool
    levels: tuple[float, float]
    """The lowest and highest typical value among the samples."""
    spreads: tuple[Spread, ...] = ()
    """How each of the modality's files looks, to recognise another scale."""
    replaces_stated_scale: bool = True
    """Whether `divide_by` overruled the training files, or only made up for their silence."""
    dtype: Literal["uint8", "int8", "uint16", "int16", "float16", "float32"]
    divisor: float
    """Real values are kept values divided by this."""
    registered: bool = False
    is_checked: bool = False
    """New files are taken as registered only if they look it, and are otherwise aligned."""
    rig: Matrix | None = None
    lens: SavedLens | None = None
    """The rig's, learned from many samples."""
    aligner: str | dict[str, Any] | None = None
    """A registered aligner's name, or its name and options."""
    ratio: tuple[float, float] = (1, 1)
    """This modality's usual number of pixels per frame pixel, along its own x and y."""
    scale: int = 1
    file_bands: tuple[int, ...] = ()
    """Of a modality of several files, how many bands each file has."""

    @property
    def channels(self) -> int:
        """How many bands are kept."""
        return len(self.bands.kept)

    @property
    def parts(self) -> tuple[int, ...]:
        """How many of the channels each file gave, in order."""
        return channels_by_file(self.bands.kept, self.file_bands)

    @property
    def spread_by_file(self) -> tuple[Spread, ...]:
        """`spreads`, or what `levels` alone tell where there are none."""
        low, high = self.levels
        known = Spread(low=low, usual=(low * high) ** 0.5, high=high, has_blank=self.is_checked)
        return self.spreads or (known,) * len(self.parts)

    def for_a_few_lines(self) -> "Preprocessing":
        """The same for the start of a scan, which may show nothing but a dark belt."""
        lenient = {"profile": (), "has_blank": True} | ({"low": 0} if self.is_picture else {})
        spreads = tuple(spread.model_copy(update=lenient) for spread in self.spread_by_file)
        return self.model_copy(update={"spreads": spreads})

    @property
    def is_8_bit(self) -> bool:
        """Whether the values are 8-bit pictures, kept as they came."""
        return self.is_picture and (self.dtype, self.divisor) == ("uint8", 255)


class Preparation(Record):
    """What was done to each of a store's modalities."""

    version: Literal[1] = 1
    frame: str
    modalities: dict[str, Preprocessing]
    pixel_size_mm: float | None = None
    """The side of a frame pixel."""

    def unchecked(self) -> "Preparation":
        """The same, but for taking new files whatever their values look like."""
        modalities = {
            name: own.model_copy(
                update={"reading": own.reading.model_copy(update={"check_values": False})}
            )
            for name, own in self.modalities.items()
        }
        return self.model_copy(update={"modalities": modalities})
