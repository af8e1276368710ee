"""After HybridSN (Roy et al., IEEE GRSL 2020)."""

from collections.abc import Mapping, Sequence

import torch
from einops import rearrange
from torch import Tensor, nn

from registry import Modality, register_model
from registry.blocks import conv_block
from registry.patches import FrameInputs, local_mean

VOLUMES = ((8, 7), (16, 5), (32, 3))
"""The filters of each 3D convolution, and their length along the components."""
BLOCK = 5
"""Three blocks of this side, one pixel apart, span the 17 × 17 that the first dense layer reads."""


@register_model("hybridsn")
class HybridSn(nn.Module):
    """After HybridSN: principal components, three 3D convolutions, one 2D, and two dense layers.

    Where ours differs: the first dense layer reads the means of 3 × 3 blocks of the patch, not
    each of its pixels, so every pixel sees the paper's 25 × 25 in one pass. Layers have batch
    norm. The paper takes one cube, and here further modalities are stacked behind its components.

    Args:
        modalities: The inputs, by name. The engine supplies them.
        components: A modality with more channels is reduced to this many principal components.
        band_stride: The first convolution's step along the components. The paper's is 1, which
            takes about twice as long.
        dropout: The share of each dense layer's features that is dropped in training.
    """

    stride = 1

    def __init__(
        self,
        modalities: Mapping[str, Modality],
        components: int = 30,
        band_stride: int = 2,
        dropout: float = 0.4,
    ) -> None:
        super().__init__()
        self.inputs = FrameInputs(modalities, components)
        self.volumes = nn.Sequential()
        channels, depth, step = 1, sum(self.inputs.channels), band_stride
        for filters, length in VOLUMES:
            length = min(length, depth)
            # The padding lets the last step reach the last channel.
            padding = (-(depth - length) % step + 1) // 2
            self.volumes += nn.Sequential(
                nn.Conv3d(channels, filters, (length, 3, 3), (step, 1, 1), (padding, 1, 1)),
                nn.BatchNorm3d(filters),
                nn.ReLU(inplace=True),
            )
            channels, depth, step = filters, (depth + 2 * padding - length) // step + 1, 1
        self.volumes.to(memory_format=torch.channels_last_3d)
        self.plane = conv_block(channels * depth, 64)
        self.dense = nn.Sequential(
            conv_block(64, 256, dilation=BLOCK + 1),
            nn.Dropout2d(dropout),
            conv_block(256, 128, 1),
            nn.Dropout2d(dropout),
        )

    def fit(self, samples: Mapping[str, Sequence[Tensor]]) -> None:
        self.inputs.fit(samples)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        volumes = self.volumes(torch.cat(self.inputs(inputs), 1)[:, None])
        planes = self.plane(rearrange(volumes, "b f d h w -> b h w (d f)").movedim(3, 1))
        return self.dense(local_mean(planes, BLOCK))
