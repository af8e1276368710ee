"""LinkNet (Chaurasia and Culurciello, 2017)."""

from collections.abc import Sequence

from torch import Tensor, nn

from registry import Level, register_decoder
from registry.blocks import conv_block
from registry.decoders.ladder import Ladder


class Rung(nn.Module):
    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        narrow = max(coarse // 4, 8)
        self.up = nn.Sequential(
            conv_block(coarse, narrow, 1),
            nn.ConvTranspose2d(narrow, narrow, 3, 2, 1, output_padding=1, bias=False),
            nn.BatchNorm2d(narrow),
            nn.ReLU(inplace=True),
            conv_block(narrow, fine, 1),
        )

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.up(coarse) + fine


@register_decoder("linknet")
class LinkNet(nn.Sequential):
    """Narrow bottlenecks whose outputs are added to the finer level. The cheapest decoder."""

    def __init__(self, levels: Sequence[Level]) -> None:
        finest = levels[0].channels
        super().__init__(Ladder(levels, Rung), conv_block(finest, min(finest, 32)))
