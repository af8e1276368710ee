"""Bring any encoder's pyramid to the levels and widths that the head and decoder work on."""

import math
from collections.abc import Iterable, Sequence

from torch import Tensor, nn

from registry import Level
from registry.blocks import conv_block


def common_levels(pyramids: Iterable[Sequence[Level]], widths: Sequence[int] | None) -> list[Level]:
    """One level for every stride from the finest to the coarsest, none finer than the labels.

    `widths` start at stride 1, and also say how deep the pyramid is at the least.
    Without them, a level is as wide as the widest encoder makes it.
    """
    given = [level for pyramid in pyramids for level in pyramid]
    depths = [max(round(math.log2(level.stride)), 0) for level in given]
    levels = []
    for depth in range(min(depths), max(*depths, len(widths or ()) - 1) + 1):
        if widths:
            channels = widths[min(depth, len(widths) - 1)]
        else:
            nearest = max(found for found in depths if found <= depth)
            channels = max(g.channels for g, d in zip(given, depths, strict=True) if d == nearest)
        levels.append(Level(channels, 2**depth))
    return levels


class Neck(nn.Module):
    """Project the levels that a pyramid has, and grow those that it lacks from a neighbour.

    Args:
        given: The encoder's levels, from fine to coarse.
        wanted: The levels that the head and decoder work on.
    """

    def __init__(self, given: Sequence[Level], wanted: Sequence[Level]) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        self.sources: list[int] = []
        known = list(given)
        for level in wanted:
            # At or below its own finest stride, the encoder's map; else the latest finer level.
            finer = [
                i
                for i, other in enumerate(known)
                if given[0].stride <= other.stride <= level.stride
            ]
            source = max(finer, key=lambda i: (known[i].stride, i), default=0)
            self.sources.append(source)
            self.layers.append(_bridge(known[source], level))
            known.append(level)

    def forward(self, pyramid: Sequence[Tensor]) -> list[Tensor]:
        maps = list(pyramid)
        for source, layer in zip(self.sources, self.layers, strict=True):
            maps.append(layer(maps[source]))
        return maps[len(pyramid) :]


def _bridge(source: Level, target: Level) -> nn.Module:
    ratio = target.stride / source.stride
    if ratio > 1:
        return nn.Sequential(
            conv_block(source.channels, target.channels, 2 * int(ratio) - 1, stride=int(ratio)),
            conv_block(target.channels, target.channels),
        )
    same_width = source.channels == target.channels
    projection = nn.Identity() if same_width else conv_block(source.channels, target.channels, 1)
    if ratio == 1:
        return projection
    return nn.Sequential(projection, nn.Upsample(scale_factor=1 / ratio, mode="bilinear"))
