"""Open one modality's new files as the training files were opened, and check their values."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fusion.io.channels import as_8_bit_picture, raw_of
from fusion.io.raster import Raster, raster_of
from fusion.io.raw import Reading
from fusion.io.references import references_for
from fusion.io.stacks import OF_THE_STACK, stacked
from fusion.store.bands import with_bands
from fusion.store.layers import MENDABLE
from fusion.store.preparation import Preprocessing
from fusion.store.sampling import examine
from registry import FusionError, RawCube

Source = str | Path | np.ndarray
Inputs = Mapping[str, Any]
"""A `Source` for each modality and extra input, or a list for a modality of several files."""

REFERENCES = ("white", "dark")


def open_modality(name: str, inputs: Inputs, preprocessing: Preprocessing) -> Raster:
    """Open, scale and calibrate one modality.

    Args:
        name: The modality.
        inputs: Its files, and perhaps its references as `NAME.white` and `NAME.dark`.
        preprocessing: What was done to the training files.
    """
    own = {
        key: Path(str(inputs[f"{name}.{key}"])) for key in REFERENCES if f"{name}.{key}" in inputs
    }
    reading = preprocessing.reading.model_copy(update=own | ({"calibrate": True} if own else {}))
    given = inputs[name]
    sources = list(given) if isinstance(given, list | tuple) else [given]
    counts = preprocessing.file_bands or (preprocessing.bands.count,)

    if len(sources) == 1:
        raster = _open(sources[0], name, reading, preprocessing, preprocessing.bands.count)
        if len(counts) == 1 or raster.raw.values.shape[2] in (sum(counts), preprocessing.channels):
            return raster
    if len(sources) != len(counts):
        raise FusionError(
            f"{name} is {len(counts)} file{'s' * (len(counts) > 1)} a sample, but {len(sources)} "
            f"{'is' if len(sources) == 1 else 'are'} given. Give {name}= once for each, in the "
            "order of dataset.yaml. For many samples, give a folder or a glob."
        )

    each = reading.model_copy(update=OF_THE_STACK)
    parts = [
        _open(source, name, each, preprocessing, count)
        for source, count in zip(sources, counts, strict=True)
    ]
    for part, count in zip(parts, counts, strict=True):
        if part.raw.values.shape[2] != count:
            raise FusionError(
                f"{part.name} has {part.raw.values.shape[2]} bands, but the files of {name} have "
                f"{' and '.join(map(str, counts))}. Give them in the order of dataset.yaml."
            )
    return stacked(parts, reading)


def _open(
    given: Source, name: str, reading: Reading, preprocessing: Preprocessing, count: int
) -> Raster:
    source = Path(given) if isinstance(given, str | Path) else np.asanyarray(given)
    raw = raw_of(source, reading, count)
    if isinstance(source, np.ndarray):
        raw = replace(raw, name=f"The {name} array")
    if preprocessing.is_picture:
        raw = _with_channels(as_8_bit_picture(raw), count)

    # `divide_by` was meant for the training files' integers.
    dtype = raw.values.dtype
    is_narrower = raw.is_picture and dtype == np.uint8 and preprocessing.dtype == "uint16"
    is_stated = (raw.divisor != 1 and not raw.is_picture) or raw.gain or raw.offset
    is_other = is_narrower or (is_stated and not preprocessing.replaces_stated_scale)
    if is_other or (preprocessing.from_integers and dtype.kind == "f" and not _are_counts(raw)):
        reading = reading.model_copy(update={"divide_by": None})
    if raw.values.shape[2] == preprocessing.bands.count and len(preprocessing.file_bands) < 2:
        unused = {*range(preprocessing.bands.count)} - {*preprocessing.bands.kept}
        reading = reading.model_copy(update={"drop_bands": tuple(unused)})

    is_alike = raw.is_picture == preprocessing.is_picture
    shared = preprocessing.references.unpacked() if preprocessing.references and is_alike else None
    references = references_for(raw, source, reading, shared, preprocessing.own_references)
    return raster_of(raw, reading, references)


def _are_counts(raw: RawCube) -> bool:
    """Whether floats hold whole numbers, as after a mere change of type."""
    line = raw.values[len(raw.values) // 2]
    return bool((line > 2).any() and not (line % 1 > 0).any())


def _with_channels(raw: RawCube, count: int) -> RawCube:
    """JPEG files often hold a grey picture as three equal channels."""
    values = raw.values
    is_colour = values.dtype == np.uint8 and values.shape[2] == 3
    if count == 1 and is_colour and np.ptp(values[::4, ::4], axis=2).mean() < 2:
        return replace(raw, values=np.ascontiguousarray(values[..., 1:2]))
    return raw


def conformed(name: str, raster: Raster, preprocessing: Preprocessing) -> Raster:
    """The raster with the training files' bands, or an error if its values cannot be right.

    Args:
        name: The modality.
        raster: What `open_modality` gave.
        preprocessing: What was done to the training files.
    """
    checks = preprocessing.reading.check_values
    examined = examine(with_bands(raster, preprocessing.bands), preprocessing.parts, checks)
    if np.isnan(examined.pixels).mean(axis=1).min() > MENDABLE:
        raise FusionError(f"{raster.name} has no valid values in too many of the needed bands.")

    names = raster.name.split(" + ")
    names = (
        names
        if len(names) == len(examined.brightness)
        else [raster.name] * len(preprocessing.parts)
    )
    is_8_bit = raster.raw.is_picture and raster.raw.values.dtype == np.uint8
    for file, brightness, spread in zip(
        names, examined.brightness, preprocessing.spread_by_file, strict=False
    ):
        if checks and (fault := spread.fault(brightness, is_8_bit, "the training files'")):
            advice = (
                "Check the file."
                if brightness.is_blank or raster.raw.is_picture
                else f"Give a raw scan's references as {name}.white= and {name}.dark=, or state "
                "its scale in the file, as ENVI's `reflectance scale factor`."
            )
            raise FusionError(f"{file} {fault}. {advice} If it is right, add --no-check-values.")
    return examined.raster
