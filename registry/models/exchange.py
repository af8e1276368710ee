"""A network that is no chain of encoders, head and decoder: its streams talk at every stage."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from registry import Level, Modality, register_model
from registry.blocks import conv_block, onto_frame
from registry.decoders.unet import UNet


@register_model("exchange")
class ExchangeNet(nn.Module):
    """One stream per modality. After each stage, all of them add a shared mixture of them all."""

    def __init__(
        self, modalities: Mapping[str, Modality], widths: Sequence[int] = (16, 32, 64, 96)
    ) -> None:
        super().__init__()
        self.names = list(modalities)
        self.streams = nn.ModuleList(
            nn.ModuleList(
                [onto_frame(modality, widths[0])]
                + [conv_block(*pair, stride=2) for pair in pairwise(widths)]
            )
            for modality in modalities.values()
        )
        self.mixtures = nn.ModuleList(conv_block(len(modalities) * w, w, 1) for w in widths)
        self.decoder = UNet([Level(width, 2**depth) for depth, width in enumerate(widths)])

    def encoder_of(self, name: str) -> nn.Module:
        """A modality's own stream, for `train.freeze`."""
        return self.streams[self.names.index(name)]

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        maps, pyramid = list(inputs.values()), []
        for mixture, *stages in zip(self.mixtures, *self.streams, strict=True):
            maps = [stage(map_) for stage, map_ in zip(stages, maps, strict=True)]
            pyramid.append(mixture(torch.cat(maps, 1)))
            maps = [map_ + pyramid[-1] for map_ in maps]
        return self.decoder(pyramid)
