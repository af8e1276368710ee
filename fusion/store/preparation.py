"""How a store's files were treated. A run keeps this, so that new files are treated alike."""

import base64
from bisect import bisect_right
from itertools import accumulate, groupby
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from fusion.io.calibration import References
from fusion.io.raster import Raster
from fusion.io.raw import Reading

Row = tuple[float, float, float]
Matrix = tuple[Row, Row, Row]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Bands(Record):
    """Which of a file's `count` bands are in use, and their wavelengths in nm."""

    count: int
    kept: tuple[int, ...]
    wavelengths: tuple[float, ...] | None

    @classmethod
    def of(cls, raster: Raster) -> "Bands":
        count = raster.raw.values.shape[2]
        return cls(count=count, kept=raster.kept, wavelengths=raster.wavelengths)

    def without(self, bands: set[int]) -> "Bands":
        left = [index for index, band in enumerate(self.kept) if band not in bands]
        return Bands(
            count=self.count,
            kept=tuple(self.kept[index] for index in left),
            wavelengths=self.wavelengths and tuple(self.wavelengths[index] for index in left),
        )


class SharedReferences(Record):
    """The references of every board, as base64 of little-endian float32 (2, samples, bands)."""

    samples: int
    data: str
    exposure: tuple[float, ...] = ()

    @classmethod
    def of(cls, references: References) -> "SharedReferences":
        both = np.stack([references.dark, references.span]).astype("<f4")
        data = base64.b64encode(both.tobytes()).decode()
        return cls(samples=both.shape[1], data=data, exposure=references.exposure)

    def unpacked(self) -> References:
        dark, span = np.frombuffer(base64.b64decode(self.data), "<f4").reshape(2, self.samples, -1)
        return References(dark, span, self.exposure)


class Preprocessing(Record):
    """What is done to one modality."""

    reading: Reading
    """Without paths, and without its `bands` and `drop_bands`, which the next field absorbs."""
    bands: Bands
    references: SharedReferences | None = None
    is_picture: bool
    from_integers: bool
    levels: tuple[float, float]
    """The lowest and highest typical value among the boards, to recognise another scale."""
    dtype: Literal["uint8", "int8", "uint16", "int16", "float16", "float32"]
    divisor: float
    """Real values are kept values divided by this."""
    registered: bool = False
    is_checked: bool = False
    """New files are taken as registered only if they look it, and are otherwise aligned."""
    rig: Matrix | None = None
    ratio: tuple[float, float] = (1, 1)
    """This modality's usual number of pixels per frame pixel, along its own x and y."""
    scale: int = 1
    file_bands: tuple[int, ...] = ()
    """Of a modality of several files, how many bands each file has."""

    @property
    def channels(self) -> int:
        return len(self.bands.kept)

    @property
    def parts(self) -> tuple[int, ...]:
        """How many of the channels each file gave, in order."""
        ends = list(accumulate(self.file_bands))
        files = groupby(bisect_right(ends, band) for band in self.bands.kept)
        return tuple(len(list(bands)) for _, bands in files)

    @property
    def is_8_bit(self) -> bool:
        """Whether the values are 8-bit pictures, kept as they came."""
        return self.is_picture and (self.dtype, self.divisor) == ("uint8", 255)


class Preparation(Record):
    version: Literal[1] = 1
    frame: str
    modalities: dict[str, Preprocessing]
    pixel_size_mm: float | None = None
    """The side of a frame pixel."""
