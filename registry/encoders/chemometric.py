"""Fixed transforms of a spectrum, to put in front of an encoder that learns."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from registry import FusionError, Modality, register_encoder
from registry.blocks import Standardise, full_precision


@register_encoder("identity")
class Identity(nn.Identity):
    """The standardised input as it is. With the `early` head, this stacks the raw channels."""

    def __init__(self, modality: Modality) -> None:
        super().__init__()


@register_encoder("snv")
class StandardNormalVariate(nn.Module):
    """Scale each spectrum to zero mean and unit variance, which removes shading."""

    raw = True

    def __init__(self, modality: Modality) -> None:
        super().__init__()

    def forward(self, cube: Tensor) -> Tensor:
        spectra = cube.movedim(1, -1)
        return functional.layer_norm(spectra, spectra.shape[-1:], eps=1e-10).movedim(-1, 1)


class FixedMixture(nn.Module):
    """A fixed (outputs, bands) matrix applied to real values, then standardised."""

    raw = True
    matrix: Tensor

    def __init__(self, matrix: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.tensor(matrix).float(), persistent=False)
        self.standardise = Standardise(len(matrix))

    def fit(self, samples: Sequence[Tensor]) -> None:
        self.standardise.fit(self._mixed(sample) for sample in samples)

    def forward(self, cube: Tensor) -> Tensor:
        return self.standardise(self._mixed(cube))

    def _mixed(self, cube: Tensor) -> Tensor:
        # Differences of neighbouring bands are smaller than bfloat16's rounding.
        with full_precision(cube.device):
            return functional.conv2d(cube.float(), self.matrix[..., None, None])


@register_encoder("derivative")
class Derivative(FixedMixture):
    """The Savitzky–Golay derivative along the bands, which removes a baseline."""

    def __init__(self, modality: Modality, order: int = 1, window: int = 7) -> None:
        from scipy.signal import savgol_filter

        window = min(window, modality.channels)
        if window <= order:
            raise FusionError(f"A derivative of order {order} needs over {order} bands a window.")
        degree = min(order + 1, window - 1)
        super().__init__(savgol_filter(np.eye(modality.channels), window, degree, order, axis=0))


@register_encoder("true_colour")
class TrueColour(FixedMixture):
    """Red, green and blue from the cube. The control for "spectra, or only a second view?"."""

    CENTRES = (610.0, 545.0, 465.0)
    SPREAD = 30.0

    def __init__(self, modality: Modality, bands: tuple[int, int, int] | None = None) -> None:
        if bands is not None:
            super().__init__(np.eye(modality.channels)[list(bands)])
            return
        offsets = np.subtract.outer(self.CENTRES, modality.required_wavelengths()) / self.SPREAD
        if np.abs(offsets).min(1).max() > 2:
            raise FusionError(
                f"{modality.name!r} does not cover visible light. Name three `bands`."
            )
        weights = np.exp(-0.5 * offsets**2)
        super().__init__(weights / weights.sum(1, keepdims=True))
