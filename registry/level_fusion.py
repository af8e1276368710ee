"""The base class of heads that treat every level alike, and how any head is built."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from einops import rearrange
from torch import Tensor, nn

from registry.contract import Level
from registry.plugin import Plugin

STAGES = ("input", "features", "logits")


class LevelFusion(nn.Module):
    """Fuse one level: `forward` takes (m, b, c, h, w), a map per modality, and gives (b, c, h, w).

    One instance is built for each level. Its first argument is the number of modalities, and it
    gets the level's `channels` and `stride` if its constructor has arguments of those names.

    Args:
        modalities: How many modalities are joined.
    """

    stage: ClassVar[str] = "features"
    supplied: ClassVar[tuple[str, ...]] = ("channels", "stride")

    def __init__(self, modalities: int | None = None) -> None:
        super().__init__()


class EveryLevel(nn.ModuleList):
    def forward(self, pyramids: Mapping[str, Sequence[Tensor]]) -> list[Tensor]:
        # Joined along channels, the stack keeps the channels-last layout that convolutions want.
        return [
            fuse(rearrange(torch.cat(maps, 1), "b (m c) h w -> m b c h w", m=len(maps)))
            for fuse, *maps in zip(self, *pyramids.values(), strict=True)
        ]


class Widened(nn.Module):
    """Bring inputs of unequal widths, as stems give them, to one width before a head."""

    def __init__(self, widths: Sequence[int], head: nn.Module) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Conv2d(width, max(widths), 1) for width in widths)
        self.head = head

    def forward(self, pyramids: Mapping[str, Sequence[Tensor]]) -> list[Tensor]:
        pairs = zip(pyramids.items(), self.projections, strict=True)
        return self.head({name: [project(maps[0])] for (name, maps), project in pairs})


def stage_of(head: Plugin) -> str:
    return getattr(head.factory, "stage", "features")


def build_head(
    head: Plugin, levels: Mapping[str, Sequence[Level]], options: Mapping[str, Any]
) -> nn.Module:
    """A module from pyramids by modality to one pyramid, whichever way the head is written."""
    if not (isinstance(head.factory, type) and issubclass(head.factory, LevelFusion)):
        return head.build(levels, options)
    head_of_equals = EveryLevel(
        head.build(
            len(levels), options, channels=max(one.channels for one in same), stride=same[0].stride
        )
        for same in zip(*levels.values(), strict=True)
    )
    widths = [own[0].channels for own in levels.values()]
    return head_of_equals if len(set(widths)) == 1 else Widened(widths, head_of_equals)
