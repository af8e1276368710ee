"""Decoders for classification, which needs no fine map."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from registry import Level, register_decoder
from registry.blocks import conv_block


@register_decoder("coarsest")
class Coarsest(nn.Module):
    """The coarsest map as it is. With it, a backbone classifies as it was pretrained to."""

    def __init__(self, levels: Sequence[Level]) -> None:
        super().__init__()

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        return pyramid[-1]


@register_decoder("dense")
class Dense(nn.Module):
    """On the coarsest map: 3×3 `convolutions`, a max `pool`, and a dense layer on `cells`² cells.

    On a patch that leaves more cells than that, the dense layer is applied to each block of them.
    """

    def __init__(
        self,
        levels: Sequence[Level],
        convolutions: Sequence[int] = (),
        pool: int = 1,
        cells: int = 2,
        width: int = 256,
    ) -> None:
        super().__init__()
        widths = [levels[-1].channels, *convolutions]
        self.adapt = nn.Sequential(
            *(conv_block(*pair) for pair in pairwise(widths)), nn.MaxPool2d(pool, ceil_mode=True)
        )
        self.dense = nn.Conv2d(widths[-1], width, cells, cells)
        self.cells = cells

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        features = self.adapt(pyramid[-1])
        below, right = (-side % self.cells for side in features.shape[2:])
        return self.dense(functional.pad(features, (0, right, 0, below))).relu()
