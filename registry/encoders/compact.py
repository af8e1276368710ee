"""A small residual network for large pictures that are unlike ImageNet's."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from torch import Tensor, nn

from registry import Modality, register_encoder
from registry.blocks import Stages, conv_block


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


@register_encoder("compact_cnn")
class CompactCnn(Stages):
    """Go straight to `stride`, then halve the size for each further width. Very fast.

    Each level has `depth` residual convolutions. With one width it is a stem.
    """

    def __init__(
        self,
        modality: Modality,
        widths: Sequence[int] = (32, 64, 96),
        stride: Literal[1, 2, 4] = 4,
        depth: int = 1,
    ) -> None:
        entries = [conv_block(modality.channels, widths[0], max(2 * stride - 1, 3), stride)]
        entries += [conv_block(*pair, stride=2) for pair in pairwise(widths)]
        super().__init__(
            nn.Sequential(entry, *(Residual(*conv_block(width, width)) for _ in range(depth)))
            for entry, width in zip(entries, widths, strict=True)
        )
