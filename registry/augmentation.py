"""The two kinds of augmentation: those that move pixels, and those that change values."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from torch import Tensor


class Batch(NamedTuple):
    """Training crops: (b, c, h × scale, w × scale) real values by modality, and (b, h, w) labels.

    An augmentation of values is a module from one batch to another. It runs on the training
    device, before standardisation, and draws from torch's generator, which is seeded each step.

    Args:
        inputs: By modality, real values as (b, channels, rows × scale, columns × scale).
        labels: The task's targets. For segmentation, (b, rows, columns) class numbers.
    """

    inputs: dict[str, Tensor]
    labels: Tensor


class Geometric(ABC):
    """An augmentation that moves pixels.

    The engine multiplies the matrices of all of them and cuts each crop through the product once,
    so that every modality and the labels move together and nothing is resampled twice.
    """

    @abstractmethod
    def matrix(self, random: np.random.Generator) -> np.ndarray:
        """A 3×3 affine map from crop to board, about the crop's centre, in units of its side."""
