"""The forms of `data.bands` that need a store or a file, turned into band numbers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, NonNegativeInt

from fusion.io.documents import read_versioned
from fusion.recipe.schema import BandChoice, BandMeans, Filters, Wavelengths
from fusion.store.reader import StoredModality
from registry import FusionError

BANDS_FILE = "bands.json"
FORMAT_VERSION = 1
WAVELENGTH_TOLERANCE = 1.0


class ChosenBands(BaseModel):
    """The content of bands.json.

    Attributes:
        bands: Band numbers of the store's cube, counted from 0. Of filters, their middle bands.
        wavelengths: Those bands' wavelengths in nm, if the cube has any.
        filters: The shortest and longest wavelength that each filter passes, if filters were asked.
        channels: How many bands the cube has.
        seen: Marks of the data whose labels made the choice.
    """

    format_version: int = FORMAT_VERSION
    bands: list[NonNegativeInt]
    wavelengths: list[float] | None = None
    filters: list[tuple[float, float]] | None = None
    channels: int | None = None
    seen: list[str] = []


def read_chosen(path: str) -> ChosenBands:
    """Read a bands.json, or the one in a folder.

    Args:
        path: The file, or the folder that `fusion bands` wrote.
    """
    file = Path(path) / BANDS_FILE if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise FusionError(
            f"data.bands: there is no file {file}. Give the {BANDS_FILE} of `fusion bands`, "
            "a list of band numbers, or a range such as {nm: [450, 900]}."
        )
    return read_versioned(ChosenBands, file, FORMAT_VERSION, "Run `fusion bands` again.")


def as_numbers(choice: BandChoice, modality: StoredModality) -> BandChoice:
    """The same choice in a form that names bands by their numbers alone.

    Args:
        choice: A value of `data.bands`.
        modality: The cube that it chooses from.
    """
    if isinstance(choice, str):
        chosen = read_chosen(choice)
        if chosen.filters:
            return as_numbers(Filters(filters=tuple(chosen.filters)), modality)
        _check_same_camera(chosen, modality, choice)
        return tuple(chosen.bands)
    if isinstance(choice, Wavelengths):
        return tuple(sorted({band for span in choice.nm for band in passed(span, modality)}))
    if isinstance(choice, Filters):
        return BandMeans(means=tuple(tuple(passed(span, modality)) for span in choice.filters))
    return choice


def passed(span: Sequence[float], modality: StoredModality) -> list[int]:
    """The bands whose wavelengths lie in a range, ends included.

    Args:
        span: Two wavelengths in nm.
        modality: The cube.
    """
    wavelengths, (low, high) = wavelengths_of(modality), sorted(span)
    if bands := np.flatnonzero((low <= wavelengths) & (wavelengths <= high)).tolist():
        return bands
    raise FusionError(
        f"data.bands.{modality.name}: no band lies between {low:g} and {high:g} nm. "
        f"The cube runs from {wavelengths.min():g} to {wavelengths.max():g} nm."
    )


def wavelengths_of(modality: StoredModality) -> np.ndarray:
    """A cube's wavelengths in nm, which it must have.

    Args:
        modality: The cube.
    """
    if modality.wavelengths is None:
        raise FusionError(
            f"{modality.name} has no wavelengths, so nothing can be chosen in nm. "
            "Add `wavelengths` to it in dataset.yaml and prepare it again, or use band numbers."
        )
    return np.array(modality.wavelengths)


def _check_same_camera(chosen: ChosenBands, modality: StoredModality, path: str) -> None:
    is_same = chosen.channels in (None, modality.channels)
    if chosen.wavelengths and modality.wavelengths:
        own = np.take(modality.wavelengths, chosen.bands, mode="clip")
        is_same &= len(own) == len(chosen.wavelengths)
        is_same = is_same and np.allclose(own, chosen.wavelengths, 0, WAVELENGTH_TOLERANCE)
    if not is_same:
        raise FusionError(
            f"{path} was chosen from other bands than those of {modality.name}. "
            "Run `fusion bands` on this store, or give ranges in nm."
        )
