"""Convolutional encoders trained from scratch, those of PCB-Vision's U-Nets among them."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from registry import Modality, register_encoder
from registry.blocks import ResidualBlock, Stages, conv_stack, onto_frame


@register_encoder("strided")
class Strided(nn.Sequential):
    """One strided convolution from the photo's pixels to the frame's. The cheapest photo stem."""

    def __init__(self, modality: Modality, width: int = 16) -> None:
        super().__init__(*onto_frame(modality, width))


@register_encoder("plain_cnn")
class PlainCnn(Stages):
    """Two 3×3 convolutions a level, with max pooling between: the encoder of U-Net."""

    def __init__(self, modality: Modality, widths: Sequence[int] = (16, 32, 64, 128)) -> None:
        deeper = [nn.Sequential(nn.MaxPool2d(2), conv_stack(*pair)) for pair in pairwise(widths)]
        super().__init__([conv_stack(modality.channels, widths[0]), *deeper])


@register_encoder("residual_cnn")
class ResidualCnn(Stages):
    """One residual unit a level, strided between levels: the encoder of ResUNet."""

    def __init__(self, modality: Modality, widths: Sequence[int] = (16, 32, 64, 128)) -> None:
        deeper = [ResidualBlock(*pair, stride=2) for pair in pairwise(widths)]
        super().__init__([ResidualBlock(modality.channels, widths[0], first=True), *deeper])
