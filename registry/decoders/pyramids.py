"""The necks of YOLOv3 and YOLOv4, which answer at three scales."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from registry import Level, register_decoder
from registry.blocks import conv_block


def _mixer(inputs: int, width: int, depth: int) -> nn.Sequential:
    """A 1×1 convolution, then `depth` pairs of a widening 3×3 and a narrowing 1×1."""
    pairs = [(conv_block(width, 2 * width), conv_block(2 * width, width, 1)) for _ in range(depth)]
    return nn.Sequential(conv_block(inputs, width, 1), *(one for pair in pairs for one in pair))


class PyramidPooling(nn.Module):
    """Join a map with its maxima over 5, 9 and 13 cells (He et al., 2015)."""

    def forward(self, features: Tensor) -> Tensor:
        maps = [features]
        for _ in range(3):
            maps.append(functional.max_pool2d(maps[-1], 5, 1, 2))
        return torch.cat(maps, 1)


@register_decoder("fpn")
class FeaturePyramid(nn.Module):
    """YOLOv3's top-down feature pyramid over the three coarsest levels (Redmon and Farhadi, 2018).

    `width` is the finest level's, and doubles with each coarser one. The result joins the three
    levels' features, as many channels of each, on the finest one's grid.
    """

    def __init__(self, levels: Sequence[Level], width: int = 32, depth: int = 1) -> None:
        super().__init__()
        given = [level.channels for level in levels[-3:]]
        self.widths = widths = [width * 2**index for index in range(len(given))]
        joined = [channels + own for channels, own in zip(given[:-1], widths, strict=False)]
        self.down = nn.ModuleList(
            _mixer(inputs, own, depth)
            for inputs, own in zip([*joined, given[-1]], widths, strict=True)
        )
        self.narrow = nn.ModuleList(conv_block(wide, own, 1) for own, wide in pairwise(widths))
        self.exits = nn.ModuleList(conv_block(own, 2 * width) for own in widths)

    def levels(self, pyramid: Sequence[Tensor]) -> list[Tensor]:
        maps = [self.down[-1](pyramid[-1])]
        for index in reversed(range(len(pyramid) - 1)):
            above = functional.interpolate(self.narrow[index](maps[0]), scale_factor=2)
            maps.insert(0, self.down[index](torch.cat([pyramid[index], above], 1)))
        return maps

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        maps = [own(map_) for own, map_ in zip(self.exits, self.levels(pyramid[-3:]), strict=True)]
        coarser = (functional.interpolate(m, scale_factor=2**i) for i, m in enumerate(maps) if i)
        return torch.cat([maps[0], *coarser], 1)


@register_decoder("pan")
class PathAggregation(FeaturePyramid):
    """YOLOv4's neck: `fpn` after pyramid pooling, and a path back (Bochkovskiy et al., 2020)."""

    def __init__(self, levels: Sequence[Level], width: int = 32, depth: int = 1) -> None:
        super().__init__(levels, width, depth)
        widest = self.widths[-1]
        self.down[-1] = nn.Sequential(
            _mixer(levels[-1].channels, widest, min(depth, 1)),
            PyramidPooling(),
            _mixer(4 * widest, widest, min(depth, 1)),
        )
        self.shrink = nn.ModuleList(conv_block(*pair, stride=2) for pair in pairwise(self.widths))
        self.up = nn.ModuleList(_mixer(2 * own, own, depth) for own in self.widths[1:])

    def levels(self, pyramid: Sequence[Tensor]) -> list[Tensor]:
        finest, *coarser = super().levels(pyramid)
        maps = [finest]
        for shrink, mix, map_ in zip(self.shrink, self.up, coarser, strict=True):
            maps.append(mix(torch.cat([map_, shrink(maps[-1])], 1)))
        return maps
