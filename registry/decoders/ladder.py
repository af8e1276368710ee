"""The shape that U-Net and its relatives share: climb the pyramid, a rung for each level."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Tensor, nn

from registry import Level


class Ladder(nn.ModuleList):
    """`rung(coarse channels, fine channels)` builds a module of (coarse map, fine map)."""

    def __init__(self, levels: Sequence[Level], rung: Callable[[int, int], nn.Module]) -> None:
        pairs = pairwise(reversed(levels))
        super().__init__(rung(coarse.channels, fine.channels) for coarse, fine in pairs)

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        features, *skips = reversed(pyramid)
        for rung, skip in zip(self, skips, strict=True):
            features = rung(features, skip)
        return features
