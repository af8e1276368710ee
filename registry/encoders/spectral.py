"""Learned stems that read each pixel's spectrum. Each returns one map at the input's scale."""

import math

import torch
from einops import rearrange
from torch import Tensor, nn

from registry import Modality, register_encoder
from registry.blocks import conv_block


@register_encoder("spectral_1x1")
class Spectral1x1(nn.Sequential):
    """Learned mixtures of all bands, pixel by pixel. The cheapest stem that learns."""

    def __init__(self, modality: Modality, width: int = 32, layers: int = 1) -> None:
        inputs = [modality.channels] + [width] * (layers - 1)
        super().__init__(*(conv_block(channels, width, 1) for channels in inputs))


class BandFilters(nn.Module):
    """A convolution along the bands whose stride is its length, as one matrix product.

    This is the only layer that touches every band, and PyTorch's own convolution of a single
    input channel is many times slower. (b, bands, h, w) becomes (b, h, w, positions, filters).
    """

    def __init__(self, bands: int, positions: int, filters: int) -> None:
        super().__init__()
        length = math.ceil(bands / positions)
        self.positions = math.ceil(bands / length)
        self.weight = nn.Parameter(torch.randn(filters, length) / math.sqrt(length))
        self.bands = bands

    def forward(self, cube: Tensor) -> Tensor:
        diagonal = torch.eye(self.positions, device=cube.device, dtype=self.weight.dtype)
        matrix = rearrange(diagonal, "p q -> p 1 q 1") * rearrange(self.weight, "f l -> 1 f 1 l")
        matrix = rearrange(matrix, "p f q l -> (p f) (q l) 1 1")[:, : self.bands]
        responses = nn.functional.conv2d(cube, matrix)
        return rearrange(responses, "b (p f) h w -> b h w p f", p=self.positions)


@register_encoder("spectral_1d")
class Spectral1d(nn.Module):
    """A 1D CNN along each pixel's spectrum. Its filters are shared between wavelengths."""

    def __init__(
        self, modality: Modality, width: int = 32, positions: int = 16, filters: int = 8
    ) -> None:
        super().__init__()
        self.filters = BandFilters(modality.channels, positions, filters)
        self.along_bands = nn.Sequential(
            nn.Conv2d(filters, 2 * filters, (1, 3), (1, 2), (0, 1), bias=False),
            nn.BatchNorm2d(2 * filters),
            nn.ReLU(inplace=True),
        )
        self.mix = conv_block(2 * filters * math.ceil(self.filters.positions / 2), width, 1)

    def forward(self, cube: Tensor) -> Tensor:
        responses = rearrange(self.filters(cube), "b h w p f -> b f (h w) p")
        features = self.along_bands(responses)
        return self.mix(rearrange(features, "b f (h w) p -> b (p f) h w", h=cube.shape[2]))


@register_encoder("spectral_3d")
class Spectral3d(nn.Module):
    """A 3D CNN over bands, rows and columns, after a strided filter bank that makes it cheap."""

    def __init__(
        self, modality: Modality, width: int = 32, positions: int = 8, filters: int = 16
    ) -> None:
        super().__init__()
        self.filters = BandFilters(modality.channels, positions, filters)
        self.volume = nn.Sequential(
            nn.Conv3d(filters, filters, 3, (1, 1, 2), 1, bias=False),
            nn.BatchNorm3d(filters),
            nn.ReLU(inplace=True),
        )
        self.mix = conv_block(filters * math.ceil(self.filters.positions / 2), width, 1)

    def forward(self, cube: Tensor) -> Tensor:
        features = self.volume(rearrange(self.filters(cube), "b h w p f -> b f h w p"))
        return self.mix(rearrange(features, "b f h w p -> b (p f) h w"))
