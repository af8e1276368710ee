"""Attention U-Net (Oktay et al., 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from registry import Level, register_decoder
from registry.blocks import conv_block, conv_stack
from registry.decoders.ladder import Ladder


class Rung(nn.Module):
    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.up = nn.Sequential(nn.Upsample(scale_factor=2), conv_block(coarse, fine))
        hidden = max(fine // 2, 1)
        self.gate = nn.Sequential(
            conv_block(2 * fine, hidden, 1),
            nn.Conv2d(hidden, 1, 1, bias=False),
            nn.BatchNorm2d(1),
            nn.Sigmoid(),
        )
        self.refine = conv_stack(2 * fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        context = self.up(coarse)
        attended = fine * self.gate(torch.cat([fine, context], 1))
        return self.refine(torch.cat([attended, context], 1))


@register_decoder("attention_unet")
class AttentionUNet(Ladder):
    """A U-Net in which the coarser level gates each skip connection."""

    def __init__(self, levels: Sequence[Level]) -> None:
        super().__init__(levels, Rung)
