"""After CMX (Zhang et al., 2023, arXiv:2203.04838)."""

import math
from typing import cast

import torch
from einops import einsum, rearrange
from torch import Tensor, nn

from registry import LevelFusion, register_fusion, show_map


@register_fusion("cmx")
class Cmx(LevelFusion):
    """After CMX: channel and spatial gates correct each stream, then they swap global context.

    Where ours differs: the paper feeds each corrected stream back into the next stage of its
    SegFormer backbone, while a head comes after the recipe's encoders. The context is a mean over
    pixels, not a sum, so that it is the same for a crop and a whole sample. With more than two
    modalities, each stream takes the mean of what the others offer.

    Args:
        modalities: How many there are. The engine supplies it.
        channels: The level's width. The engine supplies it.
        heads: The number of attention heads, or the largest divisor of it that fits the level.
        correction: The weight of each of the two corrections. The paper's is 0.5.
    """

    def __init__(
        self, modalities: int, channels: int, heads: int = 2, correction: float = 0.5
    ) -> None:
        super().__init__()
        joined = modalities * channels
        self.correction = correction
        self.channel_gates = _gates(2 * joined, 2 * joined, joined)
        self.spatial_gates = _gates(joined, channels, modalities)
        self.streams = nn.ModuleList(
            _Stream(channels, math.gcd(heads, channels)) for _ in range(modalities)
        )
        self.shortcut = nn.Conv2d(joined, channels, 1, bias=False)
        self.mix = nn.Sequential(
            nn.Conv2d(joined, channels, 1),
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 1, bias=False),
            nn.BatchNorm2d(channels),
        )
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, maps: Tensor) -> Tensor:
        corrected = self._corrected([one.movedim(1, 3) for one in maps])
        pairs = zip(self.streams, corrected, strict=True)
        parts = [cast(_Stream, stream).split(one) for stream, one in pairs]
        contexts = _of_the_others([context for *_, context in parts])
        swapped = [
            stream(one, kept, queries, context)
            for stream, one, (kept, queries, _), context in zip(
                self.streams, corrected, parts, contexts, strict=True
            )
        ]
        joined = torch.cat(swapped, 3).movedim(3, 1)
        return self.norm(self.shortcut(joined) + self.mix(joined))

    def _corrected(self, maps: list[Tensor]) -> list[Tensor]:
        joined = torch.cat(maps, 3)
        pooled = torch.cat([joined.mean((1, 2), True), joined.amax((1, 2), True)], 3)
        by_channel = self.channel_gates(pooled).chunk(len(maps), 3)
        by_pixel = self.spatial_gates(joined)
        show_map("spatial gate", by_pixel.movedim(3, 1), groups=len(maps))
        offered = [
            one * (channel + pixel)
            for one, channel, pixel in zip(maps, by_channel, by_pixel.split(1, 3), strict=True)
        ]
        pairs = zip(maps, _of_the_others(offered), strict=True)
        return [one + self.correction * other for one, other in pairs]


class _Stream(nn.Module):
    """One modality's side of the exchange, on (b, h, w, c) maps. Its cost is linear in pixels."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.widen = nn.Sequential(nn.Linear(channels, 2 * channels), nn.ReLU())
        self.keys_and_values = nn.Linear(channels, 2 * channels, bias=False)
        self.narrow = nn.Linear(2 * channels, channels)
        self.norm = nn.LayerNorm(channels)

    def split(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The half that stays, the half that asks, and the context that this stream offers."""
        kept, queries = self.widen(features).chunk(2, 3)
        keys, values = rearrange(
            self.keys_and_values(queries), "b h w (t n d) -> t b n (h w) d", t=2, n=self.heads
        )
        products = einsum(keys / keys.shape[2], values, "b n p d, b n p e -> b n d e")
        return kept, queries, products.softmax(2)

    def forward(self, features: Tensor, kept: Tensor, queries: Tensor, context: Tensor) -> Tensor:
        queries = rearrange(queries, "b h w (n d) -> b h w n d", n=self.heads)
        answers = einsum(queries, context, "b h w n d, b n d e -> b h w n e").flatten(3)
        return self.norm(features + self.narrow(torch.cat([kept, answers], 3)))


def _gates(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs), nn.Sigmoid()
    )


def _of_the_others(items: list[Tensor]) -> list[Tensor]:
    """For each item, the mean of all the others."""
    means = []
    for index in range(len(items)):
        first, *rest = items[:index] + items[index + 1 :]
        means.append(sum(rest, first) / (len(items) - 1) if rest else first)
    return means
