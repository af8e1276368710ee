from torch import nn

from registry import register_encoder


@register_encoder("halved")
class Halved(nn.Conv2d):
    """A user's encoder. The runs beside it know this file byte for byte."""

    def __init__(self, modality):
        super().__init__(modality.channels, 2, 1)

    def forward(self, values):
        return super().forward(values) / 2
