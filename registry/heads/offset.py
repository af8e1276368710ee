"""Fusion that first finds how far each modality lies off, for tall parts and drifting rigs."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from registry import FusionError, Level, add_loss, register_fusion, unknown
from registry.blocks import conv_block
from registry.catalogue import FUSIONS
from registry.level_fusion import build_head


@register_fusion("offset")
class Offset(nn.Module):
    """Move the other modalities onto the frame by a learned local offset, then fuse them.

    While training, the head shifts each modality at random and learns to find the shift again, so
    it needs no misaligned samples to learn from.

    Args:
        levels: Each modality's pyramid.
        radius: The largest offset along each axis, in frame pixels.
        window: The side of the neighbourhood that decides each offset, in frame pixels.
        then: The head that fuses the moved features.
        anchor: The modality that stays in place. A recipe sets it to the frame, and without a
            recipe it is the last.
    """

    def __init__(
        self,
        levels: Mapping[str, Sequence[Level]],
        radius: float = 8,
        window: int = 160,
        then: str = "concat",
        anchor: str | None = None,
    ) -> None:
        super().__init__()
        self.anchor = anchor or [*levels][-1]
        if self.anchor not in levels:
            raise unknown("anchor", self.anchor, levels)
        if radius <= 0 or window <= 0:
            raise FusionError("Give a radius and a window above 0, in frame pixels.")
        self.others = [name for name in levels if name != self.anchor]
        self.strides = [level.stride for level in levels[self.anchor]]
        self.radius = radius
        # Matching costs the fourth power of the resolution, so only two cells each way are tried.
        self.level = next((i for i, s in enumerate(self.strides) if s >= radius / 2), -1)
        fixed = levels[self.anchor][self.level]
        self.finders = nn.ModuleList(
            OffsetFinder(levels[name][self.level], fixed, radius, window, self.strides[-1])
            for name in self.others
        )
        self.head = build_head(FUSIONS[then], levels, {})

    def forward(self, pyramids: Mapping[str, Sequence[Tensor]]) -> list[Tensor]:
        moved = dict(pyramids)
        for name, finder in zip(self.others, self.finders, strict=True):
            offsets = finder(pyramids[name][self.level], pyramids[self.anchor][self.level])
            moved[name] = [
                shifted(features, offsets / stride) if stride <= 2 * self.radius else features
                for features, stride in zip(pyramids[name], self.strides, strict=True)
            ]
        return self.head(moved)


class OffsetFinder(nn.Module):
    """Scores every shift of one map against another, and averages the shifts by their scores."""

    shifts: Tensor

    def __init__(
        self, moving: Level, anchor: Level, radius: float, window: int, coarsest: float
    ) -> None:
        super().__init__()
        self.radius, self.stride = radius, anchor.stride
        self.reach = math.ceil(radius / anchor.stride)
        self.keys, self.queries = _Detail(moving.channels), _Detail(anchor.channels)
        self.sharpness = nn.Parameter(torch.zeros(()))
        # Cells no larger than the coarsest stride lie alike in every tile of a prediction.
        self.cell = int(max(min(coarsest, 16) / anchor.stride, 1))
        self.cells = 2 * int(window / (self.cell * anchor.stride) / 2) + 1
        steps = torch.arange(-self.reach, self.reach + 1.0)
        self.register_buffer("shifts", torch.cartesian_prod(steps, steps).flip(1), persistent=False)

    def forward(self, moving: Tensor, anchor: Tensor) -> Tensor:
        """(b, 2, rows, columns): where `moving` shows each cell's ground, in frame pixels."""
        keys, queries = self.keys(moving), self.queries(anchor)
        added = keys.new_zeros(len(keys), 2, 1, 1, dtype=torch.float32)
        if self.training:
            added = (2 * torch.rand_like(added) - 1) * self.radius / self.stride
            keys = shifted(keys, -added)

        scores = self._scores(keys, queries) * 30 * self.sharpness.exp()
        shifts = rearrange(self.shifts, "n xy -> 1 n xy 1 1")
        if self.training:
            nearness = (1 - (shifts - added[:, None]).abs()).clamp(min=0).prod(2)
            add_loss("offset", -(nearness * scores.log_softmax(1)).sum(1).mean(), weight=0.1)
        found = (scores.softmax(1)[:, :, None] * shifts).sum(1)
        return (found - added) * self.stride

    def _scores(self, keys: Tensor, queries: Tensor) -> Tensor:
        """The normalised correlation over each cell's window, for every shift."""
        rows, columns = queries.shape[2:]
        keys, queries = keys.float().contiguous(), queries.float().contiguous()
        padded = functional.pad(keys, [self.reach] * 4)
        places = product(range(2 * self.reach + 1), repeat=2)
        products = [queries * padded[..., y : y + rows, x : x + columns] for y, x in places]
        sums = torch.stack([each.sum(1) for each in (keys**2, queries**2, *products)], 1)
        cells = functional.avg_pool2d(sums, self.cell)
        means = functional.avg_pool2d(
            cells, self.cells, 1, self.cells // 2, count_include_pad=False
        )
        return means[:, 2:] / (means[:, :1] * means[:, 1:2] + 1e-8).sqrt()


class _Detail(nn.Module):
    """What is matched: a few learned channels, less their local mean."""

    def __init__(self, channels: int, width: int = 16) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv_block(channels, 2 * width, 1), nn.Conv2d(2 * width, width, 1, bias=False)
        )

    def forward(self, features: Tensor) -> Tensor:
        detail = self.layers(features.detach())
        detail = detail - functional.avg_pool2d(detail, 5, 1, 2, count_include_pad=False)
        # Every crop has the same borders, which would give an added shift away.
        return detail - detail.mean(0) if self.training and len(detail) > 1 else detail


def shifted(features: Tensor, offsets: Tensor) -> Tensor:
    """Each pixel takes the value at its (x, y) offset, in pixels. `offsets` may be coarser."""
    rows, columns = features.shape[2:]
    x, y = functional.interpolate(offsets, (rows, columns), mode="bilinear").unbind(1)
    x = (x + torch.arange(columns, device=x.device) + 0.5) * 2 / columns - 1
    y = (y + torch.arange(rows, device=y.device)[:, None] + 0.5) * 2 / rows - 1
    grid = torch.stack([x, y], 3)
    moved = functional.grid_sample(features.float(), grid, "bilinear", "border", False)
    return moved.to(features.dtype, memory_format=torch.channels_last)
