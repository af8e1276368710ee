"""The crops and the loss with which the usual distance is learned."""

import numpy as np
import torch
from torch import Tensor, nn

from fusion.data.crops import Crops, IndexedSample

PLACES = 64


class AnyCrops(Crops):
    """Crops from anywhere, for which no label is read."""

    def index(self, name: str) -> list[IndexedSample]:
        view = self.selection.view(name)
        places = np.random.default_rng(0).integers(view.shape[::-1], size=(PLACES, 2))
        return [
            IndexedSample(
                name, view, np.broadcast_to(np.uint8(0), view.shape), np.ones(1), [places]
            )
        ]


class StandardLoss(nn.Module):
    """How far each channel is from a mean of 0 and a deviation of 1. It needs no labels."""

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(logits.float(), (0, 2, 3))
        return (mean.square() + (deviation - 1).square()).mean()
