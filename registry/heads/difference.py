"""Heads that compare pictures of the same kind, such as a tested board and its template."""

import torch
from torch import Tensor

from registry import LevelFusion, register_fusion
from registry.blocks import conv_block


@register_fusion("difference")
class Difference(LevelFusion):
    """Mix the first modality's features with how each other one differs from them.

    The features must mean the same in all, so share the encoder with `same_as`.
    """

    def __init__(self, modalities: int, channels: int) -> None:
        super().__init__()
        self.mix = conv_block((2 * modalities - 1) * channels, channels, 1)

    def forward(self, maps: Tensor) -> Tensor:
        # Joined with the channels last, which spares the convolution a slow copy.
        first, *others = maps.movedim(2, 4)
        differences = [first - other for other in others]
        joined = torch.cat([first, *differences, *map(torch.abs, differences)], 3)
        return self.mix(joined.movedim(3, 1))


@register_fusion("early_difference")
class EarlyDifference(Difference):
    """`difference` straight after the stems, so that the deeper layers run once and see both."""

    stage = "input"
