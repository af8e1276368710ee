"""One board as a network sees it: every modality on one grid, readable a window at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Window:
    """A rectangle of a scene.

    `values[name]` is (rows × scale, columns × scale, channels) in the type that a store keeps,
    always finite, and may be a read-only view. `valid` is (rows, columns), false wherever a camera
    did not see the pixel or gave no usable value.
    """

    values: Mapping[str, np.ndarray]
    valid: np.ndarray


class Scene(Protocol):
    """A board from a store or straight from files. Both give the same values."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of the grid."""

    @property
    def gains(self) -> Mapping[str, float]:
        """By modality, the factor from kept values to real ones: 1/255 for an 8-bit photo."""

    def read(self, rows: slice, columns: slice) -> Window:
        """Read a rectangle that lies inside the grid. Safe to call from any thread."""
