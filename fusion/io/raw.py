"""The user's options for reading one modality's files."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator

from registry.reader import BandAxis

MAX_BANDS = 10_000

Positive = Annotated[FiniteFloat, Field(gt=0)]


class Reading(BaseModel):
    """How to read one modality's files. With no options, what a file says about itself decides.

    Args:
        divide_by: From the file's values to real ones, in the place of its own scale and offset.
        white: A white reference scan.
        dark: A dark reference scan.
        calibrate: False passes over all references.
        clip: The lowest and highest real value.
        no_data: The file's value for "not measured", in the place of the one that it states.
        bands: The bands to read, in this order, counted from 0. By default, all.
        alpha: Whether an alpha band is a `mask`, is read as a `band`, or is to `ignore`.
        check_values: False lets blank files, other scales and undeclared no-data pass.
        drop_bands: The bands to leave out, counted from 0.
        wavelengths: One for each band, in nm, for files that state none.
        variable: The array to read in a MATLAB, HDF5, netCDF or .npz file.
        band_axis: Where a bare array's bands are: `first`, `middle` or `last`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    divide_by: Positive | None = None
    white: Path | None = None
    dark: Path | None = None
    calibrate: bool = True
    clip: tuple[FiniteFloat, FiniteFloat] | None = None
    no_data: FiniteFloat | None = None
    bands: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)] | None = None
    alpha: Literal["mask", "band", "ignore"] = "mask"
    check_values: bool = True
    drop_bands: tuple[Annotated[int, Field(ge=0)], ...] = ()
    wavelengths: tuple[Positive, ...] | None = None
    variable: str | None = None
    band_axis: BandAxis | None = None

    @field_validator("bands", "drop_bands", mode="before")
    @classmethod
    def _expand_ranges(cls, given: object) -> object:
        if given is None:
            return None
        if not isinstance(given, list | tuple):
            raise ValueError("give a list of band numbers or ranges from 0, such as [0-9, 223].")
        bands: list[object] = []
        for item in given:
            first, _, last = (part.strip() for part in str(item).partition("-"))
            is_range = first.isdecimal() and last.isdecimal()
            if is_range and int(first) <= int(last) < MAX_BANDS:
                bands += range(int(first), int(last) + 1)
            else:
                bands.append(item)
        return bands

    @field_validator("bands")
    @classmethod
    def _once_each(cls, bands: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if bands and len(set(bands)) < len(bands):
            raise ValueError("name each band once.")
        return bands

    @field_validator("clip")
    @classmethod
    def _rises(cls, clip: tuple[float, float] | None) -> tuple[float, float] | None:
        if clip and clip[0] >= clip[1]:
            raise ValueError("give the lower bound first, such as [0, 1].")
        return clip


def as_ranges(bands: Iterable[int]) -> str:
    """Band numbers as `drop_bands` takes them, such as [0-9, 223]."""
    runs = groupby(enumerate(sorted(bands)), key=lambda pair: pair[1] - pair[0])
    listed = [[band for _, band in run] for _, run in runs]
    return f"[{', '.join(f'{run[0]}-{run[-1]}' if run[1:] else f'{run[0]}' for run in listed)}]"
