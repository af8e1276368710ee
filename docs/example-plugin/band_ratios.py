from torch import Tensor, nn

from registry import Modality, register_encoder


@register_encoder("band_ratios")
class BandRatios(nn.Module):
    """Learned ratios of bands, in the manner of a vegetation index. Shading cancels out."""

    raw = True  # Reflectance as it is, not standardised.

    def __init__(self, modality: Modality, width: int = 16):
        super().__init__()
        self.exponents = nn.Conv2d(modality.channels, width, 1, bias=False)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, cube: Tensor) -> Tensor:
        logarithm = cube.clamp(min=1e-3).log()
        return self.norm(self.exponents(logarithm - logarithm.mean(1, keepdim=True)))
