"""DeepLabv3+ (Chen et al., 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from registry import Level, register_decoder
from registry.blocks import conv_block, conv_stack
from registry.pyramid import resized


@register_decoder("deeplabv3plus")
class DeepLabV3Plus(nn.Module):
    """Dilated convolutions and image pooling at the coarsest level, joined with one finer level.

    Image pooling sees the whole tile, so a model with this decoder cannot stream.
    """

    def __init__(
        self, levels: Sequence[Level], width: int = 64, rates: Sequence[int] = (6, 12, 18)
    ) -> None:
        super().__init__()
        deep = levels[-1].channels
        self.detail_level = max(len(levels) - 3, 0)
        self.branches = nn.ModuleList(
            [conv_block(deep, width, 1), *(conv_block(deep, width, dilation=r) for r in rates)]
        )
        # No batch norm here: at batch size 1 it would have a single value to normalise.
        self.pooled = nn.Sequential(nn.Conv2d(deep, width, 1), nn.ReLU(inplace=True))
        self.merge = conv_block((len(rates) + 2) * width, width, 1)
        self.detail = conv_block(levels[self.detail_level].channels, 48, 1)
        self.refine = conv_stack(width + 48, width)

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        deep = pyramid[-1]
        scales = [branch(deep) for branch in self.branches]
        scales.append(self.pooled(deep.mean((2, 3), keepdim=True)).expand_as(scales[0]))
        detail = self.detail(pyramid[self.detail_level])
        context = resized(self.merge(torch.cat(scales, 1)), detail.shape[2:])
        return self.refine(torch.cat([context, detail], 1))
