"""ResUNet (Zhang et al., 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from registry import Level, register_decoder
from registry.blocks import ResidualBlock
from registry.decoders.ladder import Ladder


class Rung(nn.Module):
    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(coarse, coarse, 2, 2)
        self.refine = ResidualBlock(coarse + fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.refine(torch.cat([self.up(coarse), fine], 1))


@register_decoder("resunet")
class ResUNet(Ladder):
    """A U-Net whose rungs are residual units."""

    def __init__(self, levels: Sequence[Level]) -> None:
        super().__init__(levels, Rung)
