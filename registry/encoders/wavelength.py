"""A stem whose weights are a function of wavelength, not of band number."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from registry import FusionError, Modality, register_encoder


@register_encoder("wavelength")
class WavelengthStem(nn.Module):
    """Learned response curves over wavelength, so that its weights serve another camera too.

    Each curve is piecewise linear between `knots` wavelengths that span `span` nm. No parameter
    depends on the bands, so a run can be fine-tuned on a store from a different camera.
    """

    raw = True
    averages: Tensor

    def __init__(
        self,
        modality: Modality,
        width: int = 32,
        knots: int = 32,
        span: tuple[float, float] = (400.0, 1000.0),
    ) -> None:
        super().__init__()
        wavelengths = torch.tensor(modality.required_wavelengths())
        low, high = span
        distances = (wavelengths - torch.linspace(low, high, knots)[:, None]).abs()
        tents = (1 - distances * (knots - 1) / (high - low)).clamp(min=0)
        if (tents.sum(0) > 0).float().mean() < 0.5:
            first, last = math.floor(wavelengths.min()), math.ceil(wavelengths.max())
            raise FusionError(f"Most bands lie outside its span. Set span: [{first}, {last}].")

        averages = tents / tents.sum(1, keepdim=True).clamp(min=1e-6)
        self.register_buffer("averages", averages[..., None, None], persistent=False)
        self.curves = nn.Sequential(
            nn.BatchNorm2d(knots, affine=False),
            nn.Conv2d(knots, width, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
        )

    def forward(self, cube: Tensor) -> Tensor:
        return self.curves(functional.conv2d(cube, self.averages))
