"""Hand-crafted features: a family turns a stack of square windows into named columns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from registry.contract import Modality
from registry.errors import FusionError, blame, unknown
from registry.plugin import Plugin

KINDS = ("colour", "texture", "shape", "spectral")
LEAST_SIDE = 5
BATCH_PIXELS = 2**16
"""Families get about this many pixels at a time, so their working arrays stay in the cache."""


@dataclass(frozen=True)
class Windows:
    """`values` are (n, side, side, channels) real values. The rest is made once, on first use."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def rgb(self) -> np.ndarray:
        """(n, side², 3) between 0 and 1. A grey picture fills all three channels."""
        if self.values.max() > 4:
            raise FusionError(
                f"It needs a picture whose white is 1, but this reaches {self.values.max():.4g}. "
                "Give the modality a scale factor in dataset.yaml."
            )
        flat = self.values.reshape(len(self), -1, self.values.shape[3]).clip(0, 1)
        return np.ascontiguousarray(flat[..., :3]) if flat.shape[2] >= 3 else flat[..., [0, 0, 0]]

    @cached_property
    def planes(self) -> np.ndarray:
        """`rgb` as (3, n, side²)."""
        return np.stack(cv2.split(self.rgb))

    @cached_property
    def grey8(self) -> np.ndarray:
        """(n, side, side) uint8. A window under 5 pixels is enlarged by repeating its pixels."""
        grey = cv2.cvtColor(cv2.convertScaleAbs(self.rgb, alpha=255), cv2.COLOR_RGB2GRAY)
        side = self.values.shape[1]
        grey, times = grey.reshape(-1, side, side), -(-LEAST_SIDE // side)
        return grey if times == 1 else grey.repeat(times, 1).repeat(times, 2)

    @cached_property
    def grey(self) -> np.ndarray:
        """`grey8` as float32 between 0 and 1."""
        return self.grey8 / np.float32(255)


class Feature(ABC):
    """A family of features. Only those of kind `spectral` are given cubes.

    Args:
        modality: The input whose windows it describes.
    """

    kind: str
    names: Sequence[str]

    def __init__(self, modality: Modality) -> None:
        self.modality = modality

    @abstractmethod
    def __call__(self, windows: Windows) -> np.ndarray:
        """(n, len(names)) finite values. Each row depends on its own window alone."""


@dataclass(frozen=True)
class Column:
    name: str
    family: str
    kind: str


class Extractor:
    """Several families on one modality: (n, side, side, channels) in, (n, columns) float32 out."""

    def __init__(
        self, modality: Modality, chosen: Sequence[tuple[Plugin, Mapping[str, Any]]]
    ) -> None:
        self.families = [(plugin, _built(plugin, modality, options)) for plugin, options in chosen]
        self.columns = [
            Column(f"{plugin.name}_{name}", plugin.name, family.kind)
            for plugin, family in self.families
            for name in family.names
        ]

    def __call__(self, values: np.ndarray, gain: float = 1) -> np.ndarray:
        table = np.empty((len(values), len(self.columns)), np.float32)
        step = max(BATCH_PIXELS // max(values.shape[1], LEAST_SIDE) ** 2, 1)
        for start in range(0, len(values), step):
            real = np.multiply(values[start : start + step], gain, dtype=np.float32, order="C")
            windows = Windows(real)
            parts = [_called(plugin, family, windows) for plugin, family in self.families]
            np.concatenate(parts, 1, table[start : start + step])
        return table


def _built(plugin: Plugin, modality: Modality, options: Mapping[str, Any]) -> Feature:
    family = plugin.build(modality, options)
    if not (hasattr(family, "names") and hasattr(family, "kind")):
        raise FusionError(f"The {plugin} needs `names` for its columns, and a `kind`.")
    if family.kind not in KINDS:
        raise unknown(f"kind for the {plugin}", family.kind, KINDS)
    if family.kind != "spectral" and not modality.is_picture:
        raise FusionError(
            f"The {plugin} is for pictures, and {modality.name!r} has {modality.channels} bands. "
            "Choose a spectral family, or three of the bands."
        )
    return family


def _called(plugin: Plugin, family: Feature, windows: Windows) -> np.ndarray:
    who = f"On windows of {windows.values.shape[1]} pixels, the {plugin}"
    try:
        rows = np.asarray(family(windows), np.float32)
    except Exception as error:
        cause = error if isinstance(error, FusionError) else blame(error)
        raise FusionError(f"{who} failed. {cause}") from error
    if rows.shape != (wanted := (len(windows), len(family.names))):
        raise FusionError(f"{who} returned {rows.shape}. Its names call for {wanted}.")
    if not np.isfinite(rows).all():
        raise FusionError(f"{who} returned NaN or infinity. Mind flat windows.")
    return rows
