"""A stem that only regularises."""

import torch
from torch import Tensor, nn

from registry import Modality, register_encoder


@register_encoder("jitter")
class Jitter(nn.Module):
    """In training, add noise to each channel: an offset for each crop, and one for each pixel.

    After a whitened `pca` the offsets stand for the differences between scenes, which stops a
    network from recognising the few training scenes by their faint components.
    """

    def __init__(self, modality: Modality, crop: float = 0.5, pixel: float = 0.0) -> None:
        super().__init__()
        self.crop, self.pixel = crop, pixel

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        values = values + self.crop * torch.randn_like(values[:, :, :1, :1])
        return values + self.pixel * torch.randn_like(values) if self.pixel else values
