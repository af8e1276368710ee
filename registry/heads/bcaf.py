"""After Bidirectional Cross-Attention Fusion (Funk et al., 2026, arXiv:2603.13941)."""

import math
from collections.abc import Mapping, Sequence

import torch
from einops import rearrange, reduce
from torch import Tensor, nn

from registry import Level, register_fusion, show_map
from registry.attention import attend


@register_fusion("bcaf")
class Bcaf(nn.ModuleList):
    """After BCAF: each coarse cell of a cube and the photo's pixels under it attend to each other.

    The first modality takes the photo's part, and each other one the cube's. The result is the
    normalised sum of the photo's features and a gated share of the cube's.

    Where ours differs: the paper's two Swin backbones keep their own grids, and the cube's keeps a
    spectral axis. Here the recipe's encoders share one grid, so a cell is the mean of a square of
    pixels and its spectral slices are learned projections. The cube also keeps its own detail.

    Args:
        levels: Each modality's levels. The engine supplies them.
        cell: The side of a cell, in pixels of its level: 1, 2, 4 or 8. A cell is never larger
            than one pixel of the coarsest level.
        slices: How many tokens stand for the cube in each cell.
        heads: The number of attention heads, or the largest divisor of it that fits a level.
    """

    def __init__(
        self, levels: Mapping[str, Sequence[Level]], cell: int = 2, slices: int = 3, heads: int = 2
    ) -> None:
        own = next(iter(levels.values()))
        super().__init__(
            _Level(
                len(levels),
                level.channels,
                math.gcd(cell, int(own[-1].stride / level.stride)),
                slices,
                math.gcd(heads, level.channels),
            )
            for level in own
        )

    def forward(self, pyramids: Mapping[str, Sequence[Tensor]]) -> list[Tensor]:
        return [fuse(*maps) for fuse, *maps in zip(self, *pyramids.values(), strict=True)]


class _Level(nn.Module):
    def __init__(self, modalities: int, channels: int, cell: int, slices: int, heads: int) -> None:
        super().__init__()
        self.cell = cell
        self.pairs = nn.ModuleList(_Pair(channels, slices, heads) for _ in range(modalities - 1))
        self.norm = nn.LayerNorm(channels)

    def forward(self, photo: Tensor, *cubes: Tensor) -> Tensor:
        sides = {"y": self.cell, "x": self.cell}
        photo, *others = (
            rearrange(one, "b c (h y) (w x) -> (y x) b h w c", **sides) for one in (photo, *cubes)
        )
        fused = photo
        for pair, cube in zip(self.pairs, others, strict=True):
            fused = fused + pair(photo, cube)
        fused = rearrange(self.norm(fused), "(y x) b h w c -> b (h y) (w x) c", **sides)
        return fused.movedim(3, 1)


class _Pair(nn.Module):
    """What one cube adds to the photo. Both are (pixels of a cell, b, h, w, c)."""

    def __init__(self, channels: int, slices: int, heads: int) -> None:
        super().__init__()
        self.heads, self.slices = heads, slices
        self.from_photo = nn.Linear(channels, 3 * channels)
        self.from_cube = nn.Linear(channels, slices * 3 * channels)
        self.to_photo = nn.Linear(channels, channels)
        self.to_cube = nn.Linear(channels, channels)
        self.gate = nn.Parameter(torch.zeros(channels))

    def forward(self, photo: Tensor, cube: Tensor) -> Tensor:
        cell = self.from_cube(reduce(cube, "n b h w c -> b h w c", "mean"))
        cube_q, cube_k, cube_v = rearrange(cell, "b h w (t s c) -> t s b h w c", t=3, s=self.slices)
        photo_q, photo_k, photo_v = self.from_photo(photo).chunk(3, -1)

        for_photo, weights = attend(photo_q, cube_k, cube_v, self.heads)
        show_map("attention on the first spectral slice", weights[0].mean((0, 4)))
        for_cube, _ = attend(cube_q, photo_k, photo_v, self.heads)
        cube = cube + self.to_cube(for_cube.mean(0))
        return self.to_photo(for_photo) + self.gate.sigmoid().to(cube.dtype) * cube
