"""The small network of a study of component classification, trained from scratch."""

from torch import nn

from registry import Modality, register_encoder


@register_encoder("three_conv")
class ThreeConv(nn.Sequential):
    """Three 5×5 convolutions with max pooling between them, for patches of 32 pixels."""

    def __init__(self, modality: Modality, widths: tuple[int, int, int] = (32, 32, 64)) -> None:
        first, second, third = widths
        super().__init__(
            *(nn.Conv2d(modality.channels, first, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(first, second, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(second, third, 5, padding=2), nn.ReLU()),
        )
