"""What networks share that were published for one patch at a time, and here label every pixel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch import Tensor, nn
from torch.nn import functional

from registry.contract import Modality
from registry.encoders.pca import Pca
from registry.errors import FusionError


class FrameInputs(nn.Module):
    """Every modality on the frame's grid, the one with the most channels first.

    Args:
        modalities: The network's inputs, by name.
        components: Reduce a modality that has more channels to this many principal components.
            None keeps every channel.
        whiten: Whether each component gets a variance of 1.

    Attributes:
        names: The modalities, in the order of the maps that a call returns.
        channels: The width of each of those maps.
    """

    def __init__(
        self, modalities: Mapping[str, Modality], components: int | None = None, whiten: bool = True
    ) -> None:
        super().__init__()
        self.names = sorted(modalities, key=lambda name: -modalities[name].channels)
        ordered = [modalities[name] for name in self.names]
        self.scales = [int(one.scale) for one in ordered]
        self.channels = [min(one.channels, components or one.channels) for one in ordered]
        self.reductions = nn.ModuleList(
            Pca(replace(one, scale=1), kept, whiten) if kept < one.channels else nn.Identity()
            for one, kept in zip(ordered, self.channels, strict=True)
        )

    def fit(self, samples: Mapping[str, Sequence[Tensor]]) -> None:
        """Find the principal components.

        Args:
            samples: (1, c, h, w) training crops, by modality.
        """
        for name, reduction in zip(self.names, self.reductions, strict=True):
            if isinstance(reduction, Pca):
                reduction.fit(samples[name])

    def forward(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        return [
            reduction(functional.avg_pool2d(inputs[name], scale) if scale > 1 else inputs[name])
            for name, scale, reduction in zip(self.names, self.scales, self.reductions, strict=True)
        ]


def local_mean(values: Tensor, side: int) -> Tensor:
    """The mean over the square around each pixel, of the part of it that lies inside the map.

    Args:
        values: (b, c, h, w).
        side: The square's side in pixels, an odd number.
    """
    half = side // 2
    down = functional.avg_pool2d(values, (side, 1), 1, (half, 0), count_include_pad=False)
    return functional.avg_pool2d(down, (1, side), 1, (0, half), count_include_pad=False)


def check_patch(side: int) -> None:
    """Refuse a patch that has no middle pixel.

    Args:
        side: The patch's side in pixels.
    """
    if side < 1 or side % 2 == 0:
        raise FusionError(f"patch is {side}, but a patch needs a middle pixel. Give an odd number.")
