"""U-Net (Ronneberger et al., 2015)."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from registry import Level, register_decoder
from registry.blocks import conv_stack
from registry.decoders.ladder import Ladder


class Rung(nn.Module):
    def __init__(self, coarse: int, fine: int, convolutions: int, upsample: str) -> None:
        super().__init__()
        self.up: nn.Module
        if upsample == "transposed":
            self.up = nn.ConvTranspose2d(coarse, fine, 2, 2)
        else:
            self.up = nn.Sequential(nn.Conv2d(coarse, fine, 1), nn.Upsample(scale_factor=2))
        self.refine = conv_stack(2 * fine, fine, convolutions)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.refine(torch.cat([fine, self.up(coarse)], 1))


@register_decoder("unet")
class UNet(Ladder):
    """Upsample, join the finer level and convolve. The default."""

    def __init__(
        self,
        levels: Sequence[Level],
        convolutions: int = 1,
        upsample: Literal["nearest", "transposed"] = "nearest",
    ) -> None:
        super().__init__(levels, lambda coarse, fine: Rung(coarse, fine, convolutions, upsample))
