"""What passes between a task and a model. Nothing here needs PyTorch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fusion.data.view import View
from fusion.recipe.schema import PredictConfig


@dataclass(frozen=True)
class Strip:
    """Finished rows of a model's output, from top to bottom.

    Args:
        logits: float32 (outputs, rows, columns), one for each square of `cell` pixels.
        valid: For each pixel, whether every camera saw it.
        cell: The side, in pixels, of the square that one output stands for.
        reduction: How many times smaller than the sample the picture was that the model saw.
    """

    logits: np.ndarray
    valid: np.ndarray
    cell: int = 1
    reduction: int = 1


class Examples(NamedTuple):
    """(n, side, side, channels) stored values by modality, their gains, and a label for each."""

    windows: Mapping[str, np.ndarray]
    gains: Mapping[str, float]
    labels: np.ndarray


class Backend(Protocol):
    """A model as a task uses it, be it PyTorch's, scikit-learn's or an ONNX file."""

    def strips(self, view: View, config: PredictConfig, flip: bool = False) -> Iterator[Strip]:
        """The output for a whole sample."""

    def mean(self, name: str) -> np.ndarray:
        """The training mean of each of a modality's channels."""

    def variance(self, name: str) -> np.ndarray:
        """Their variance. An export does not know it."""

    def patch_logits(
        self, patches: Mapping[str, np.ndarray], gains: Mapping[str, float]
    ) -> np.ndarray:
        """(b, outputs) logits of (b, side, side, channels) stored values."""
