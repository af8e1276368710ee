"""Losses of (b, classes, h, w) logits and (b, h, w) labels, built from training class counts."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from registry import UNLABELLED, FusionError, register_loss

Weights = Sequence[float] | Literal["equal", "sqrt", "inverse"]


def _class_weights(counts: Sequence[int], weights: Weights) -> Tensor:
    if isinstance(weights, str):
        power = {"equal": 0.0, "sqrt": 0.5, "inverse": 1.0}[weights]
        present = torch.tensor(counts).float()
        return torch.where(present > 0, present.max() / present, 1) ** power
    if len(weights) != len(counts):
        raise FusionError(f"It has {len(weights)} class weights, for {len(counts)} classes.")
    return torch.tensor(weights).float()


@register_loss("cross_entropy")
class CrossEntropy(nn.Module):
    """Cross-entropy. Class weights are listed, or follow from the training counts.

    Args:
        counts: The training pixels of each class.
        weights: `equal`; `inverse`, in proportion to each class's rarity; `sqrt`, the root of
            that; or a list with a weight for each class.
        smoothing: The share of each label, from 0 to 1, that is spread over all classes.
    """

    weights: Tensor

    def __init__(
        self, counts: Sequence[int], weights: Weights = "equal", smoothing: float = 0.0
    ) -> None:
        super().__init__()
        self.register_buffer("weights", _class_weights(counts, weights))
        self.smoothing = smoothing

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        loss = functional.cross_entropy(
            logits, labels, self.weights, ignore_index=UNLABELLED, label_smoothing=self.smoothing
        )
        # The mean over a batch with no labelled pixel is NaN.
        return torch.where((labels != UNLABELLED).any(), loss, 0)


@register_loss("focal")
class Focal(nn.Module):
    """Cross-entropy that fades for pixels that are already right (Lin et al., 2017).

    Args:
        counts: The training pixels of each class.
        gamma: How fast it fades. 0 gives cross-entropy.
        weights: As for `cross_entropy`.
    """

    weights: Tensor

    def __init__(
        self, counts: Sequence[int], gamma: float = 2.0, weights: Weights = "equal"
    ) -> None:
        super().__init__()
        self.register_buffer("weights", _class_weights(counts, weights))
        self.gamma = gamma

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        labelled = labels != UNLABELLED
        weights = self.weights[labels * labelled] * labelled
        entropy = functional.cross_entropy(
            logits, labels, ignore_index=UNLABELLED, reduction="none"
        )
        doubt = (1 - torch.exp(-entropy)).clamp(min=1e-6)
        return (weights * doubt**self.gamma * entropy).sum() / weights.sum().clamp(min=1e-6)


@register_loss("dice")
class Dice(nn.Module):
    """One minus the soft Dice score, averaged over the classes in the batch. Close to mIoU.

    Args:
        counts: The training pixels of each class, which it does not need.
    """

    def __init__(self, counts: Sequence[int]) -> None:
        super().__init__()

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        classes = torch.arange(logits.shape[1], device=labels.device)
        truth = (labels[:, None] == classes[:, None, None]).float()
        predicted = logits.softmax(1) * (labels != UNLABELLED)[:, None]
        pixels = (0, 2, 3)
        sizes = truth.sum(pixels)
        score = 2 * (predicted * truth).sum(pixels) / (predicted.sum(pixels) + sizes).clamp(min=1)
        return ((1 - score) * (sizes > 0)).sum() / (sizes > 0).sum().clamp(min=1)
