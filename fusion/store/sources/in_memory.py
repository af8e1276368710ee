"""A dataset that a Python program describes, with arrays in the place of files."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fusion.store.dataset import Dataset
from fusion.store.sources.described import read_described
from registry import FusionError

NAME = "The dataset"

_OF_MASKS = ("labels", "label_sets", "label_maps", "board_masks")


@contextmanager
def dataset_in_memory(description: Mapping[str, Any], near: Path) -> Iterator[Dataset]:
    """The dataset, whose arrays wait in temporary files and so take the path that all files take.

    Args:
        description: The keys of dataset.yaml. In the place of a pattern may stand arrays by id, a
            list of arrays, whose ids are 0, 1, 2, ..., or the one array of a single scene.
        near: A folder on the disk that is to hold the temporary files.
    """
    near.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(
        prefix=".arrays-", dir=near.absolute(), ignore_cleanup_errors=True
    ) as name:
        folder = Path(name)
        try:
            yield read_described(_with_patterns(description, folder), Path(), NAME)
        except FusionError as error:
            files = (
                rf"{re.escape(str(folder) + os.sep)}(\S+?)(?:{re.escape(os.sep)}([^\n]+?))?\.npy"
            )
            raise FusionError(re.sub(files, _as_typed, str(error))) from None


def _as_typed(match: re.Match[str]) -> str:
    return match[1] if match[2] is None else f"{match[1]}[{match[2]!r}]"


def _with_patterns(description: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    keys, modalities = dict(description), description.get("modalities")
    names = set(modalities) if isinstance(modalities, Mapping) else set()
    if names:
        keys["modalities"] = {
            name: _modality(given, folder / f"modalities.{name}")
            for name, given in description["modalities"].items()
        }
    for key in _OF_MASKS:
        if keys.get(key) is not None:
            by_name = key in ("label_sets", "label_maps")
            keys[key] = _masks(keys[key], folder / key, names, by_name)
    return _as_text(keys)


def _modality(given: Any, place: Path) -> Any:
    is_entry = isinstance(given, Mapping) and {"arrays", "path"} & given.keys()
    entry = dict(given) if is_entry else {"path": given}
    source = entry.pop("arrays") if "arrays" in entry else entry["path"]
    entry["path"] = _saved(source, place)
    if entry["path"] is not source:
        entry.setdefault("band_axis", "last")
    for key in ("white", "dark"):
        if entry.get(key) is not None:
            entry[key] = _saved(entry[key], place.with_name(f"{place.name}.{key}"))
    return entry


def _masks(given: Any, place: Path, modalities: set[str], by_name: bool = False) -> Any:
    if isinstance(given, Mapping) and (by_name or given.keys() <= modalities):
        return {
            key: _masks(own, place.with_name(f"{place.name}.{key}"), modalities)
            for key, own in given.items()
        }
    return _saved(given, place, axes=2)


def _saved(given: Any, place: Path, axes: int = 3) -> Any:
    """The pattern of files that now hold the arrays. What is a pattern already stays."""
    listed = given if isinstance(given, list | tuple) else [given]
    if all(isinstance(one, str | Path) for one in listed):
        return given
    if not isinstance(given, Mapping | list | tuple) and np.ndim(given) <= axes:
        _save(given, place.with_name(f"{place.name}.npy"), place.name)
        return f"{place}.npy"

    place.mkdir()
    for sample, array in given.items() if isinstance(given, Mapping) else enumerate(given):
        if not re.fullmatch(r"[^./\\\0][^/\\\0]*", str(sample)):
            raise FusionError(f"The id {sample!r} holds a slash or begins with a dot. Rename it.")
        _save(array, place / f"{sample}.npy", f"{place.name}[{sample!r}]")
    return f"{place}/{{id}}.npy"


def _save(array: Any, path: Path, name: str) -> None:
    if np.ma.is_masked(array):
        raise FusionError(f"{name} is masked. Fill it with NaN, or with a value for `no_data`.")
    values = np.asarray(array)
    if values.dtype.kind not in "buif" or values.ndim not in (2, 3):
        raise FusionError(f"{name} must be an array of (lines, samples[, bands]) real numbers.")
    np.save(path, values)


def _as_text(value: Any) -> Any:
    """As dataset.yaml is read, where every value stays text until its key asks for a number."""
    if isinstance(value, Mapping):
        return {str(key): _as_text(own) for key, own in value.items()}
    if isinstance(value, list | tuple | range | set) or np.ndim(value):
        return [_as_text(own) for own in value]
    return None if value is None else str(value)
