"""Heads that merge the modalities' features pixel by pixel."""

from einops import rearrange, reduce
from torch import Tensor, nn

from registry import LevelFusion, register_fusion, show_map
from registry.blocks import conv_block


@register_fusion("sum")
class Sum(LevelFusion):
    """Add the modalities. No parameters, and the usual baseline."""

    def forward(self, maps: Tensor) -> Tensor:
        return sum(maps[1:], maps[0])


@register_fusion("concat")
class Concat(LevelFusion):
    """Join the modalities' channels and mix them with a 1×1 convolution."""

    def __init__(self, modalities: int, channels: int) -> None:
        super().__init__()
        self.mix = conv_block(modalities * channels, channels, 1)

    def forward(self, maps: Tensor) -> Tensor:
        return self.mix(rearrange(maps, "m b c h w -> b (m c) h w"))


@register_fusion("gated")
class Gated(LevelFusion):
    """Let every pixel and channel choose how much of each modality to pass."""

    def __init__(self, modalities: int, channels: int) -> None:
        super().__init__()
        self.gate = nn.Conv2d(modalities * channels, modalities * channels, 1)
        self.modalities = modalities

    def forward(self, maps: Tensor) -> Tensor:
        joined = rearrange(maps, "m b c h w -> b (m c) h w")
        gates = self.gate(joined).sigmoid()
        show_map("gate", gates, groups=self.modalities)
        first, *others = (joined * gates).chunk(self.modalities, 1)
        return sum(others, first)


@register_fusion("film")
class Film(LevelFusion):
    """The other modalities scale and shift the first one's features (Perez et al., 2018)."""

    def __init__(self, modalities: int, channels: int) -> None:
        super().__init__()
        self.modulation = nn.Conv2d((modalities - 1) * channels, 2 * channels, 1)

    def forward(self, maps: Tensor) -> Tensor:
        others = rearrange(maps[1:], "m b c h w -> b (m c) h w")
        scale, shift = self.modulation(others).chunk(2, 1)
        return maps[0] * (1 + scale) + shift


@register_fusion("late")
class Late(LevelFusion):
    """Give each modality its own decoder and average their logits."""

    stage = "logits"

    def forward(self, maps: Tensor) -> Tensor:
        return reduce(maps, "m b c h w -> b c h w", "mean")
