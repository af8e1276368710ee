"""Fusion that looks a little way around each pixel, for pairs that do not line up exactly."""

import math
from itertools import product

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from registry import LevelFusion, register_fusion, show_map
from registry.blocks import conv_block


@register_fusion("cross_attention")
class LocalCrossAttention(LevelFusion):
    """The last modality attends to the others within `radius` frame pixels of each pixel.

    With the frame listed last, the other views are drawn towards the labels' grid. At levels
    coarser than the radius the misalignment is below a cell, and the maps are only mixed.
    """

    def __init__(
        self, modalities: int, channels: int, stride: float, radius: int = 2, key_width: int = 8
    ) -> None:
        super().__init__()
        self.reach = int(radius / max(stride, 1))
        self.mix = conv_block(modalities * channels, channels, 1)
        if self.reach:
            self.query = nn.Conv2d(channels, key_width, 1)
            self.keys = nn.ModuleList(
                nn.Conv2d(channels, key_width, 1, bias=False) for _ in range(modalities - 1)
            )
            # It starts out favouring the centre, since most pairs do line up.
            offsets = torch.arange(-self.reach, self.reach + 1.0)
            self.preference = nn.Parameter(-(offsets[:, None] ** 2 + offsets**2).flatten() / 2)

    def forward(self, maps: Tensor) -> Tensor:
        *others, anchor = maps
        if self.reach:
            query = self.query(anchor) / math.sqrt(self.query.out_channels)
            others = [
                self._attend(query, key(other), other)
                for key, other in zip(self.keys, others, strict=True)
            ]
        return self.mix(torch.cat([*others, anchor], 1))

    def _attend(self, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        query = query.contiguous()
        scores = torch.stack([(query * key).sum(1) for key in self._shifted(keys)], 1)
        weights = (scores + rearrange(self.preference, "n -> n 1 1")).softmax(1).to(values.dtype)
        show_map(
            "attention kept on the pixel itself", weights[:, 2 * self.reach * (self.reach + 1)]
        )
        pairs = zip(weights.split(1, 1), self._shifted(values), strict=True)
        first, *rest = (weight * value for weight, value in pairs)
        return sum(rest, first).contiguous(memory_format=torch.channels_last)

    def _shifted(self, features: Tensor) -> list[Tensor]:
        rows, columns = features.shape[2:]
        padded = functional.pad(features.contiguous(), [self.reach] * 4)
        offsets = product(range(2 * self.reach + 1), repeat=2)
        return [padded[:, :, y : y + rows, x : x + columns] for y, x in offsets]
