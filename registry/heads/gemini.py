"""After GeminiFusion (Jia et al., 2024, arXiv:2406.01210)."""

import math

import torch
from torch import Tensor, nn

from registry import LevelFusion, register_fusion, show_map
from registry.attention import attend
from registry.blocks import conv_block


@register_fusion("gemini")
class Gemini(LevelFusion):
    """After GeminiFusion: each pixel attends only to itself and that pixel of the other modality.

    A small network judges how the two relate and scales the other's key. A learned offset, the
    paper's layer-adaptive noise, keeps a pixel from always choosing itself.

    Where ours differs: the paper repeats this in every block of a transformer that the modalities
    share, and averages a prediction from each. Here it runs once on each level of the recipe's
    encoders, and a 1×1 convolution joins the streams. Each further modality is one more entry.

    Args:
        modalities: How many there are. The engine supplies it.
        channels: The level's width. The engine supplies it.
        heads: The number of attention heads, or the largest divisor of it that fits the level.
    """

    def __init__(self, modalities: int, channels: int, heads: int = 2) -> None:
        super().__init__()
        self.streams = nn.ModuleList(
            _Stream(channels, math.gcd(heads, channels)) for _ in range(modalities)
        )
        self.mix = conv_block(modalities * channels, channels, 1)

    def forward(self, maps: Tensor) -> Tensor:
        pixels = [one.movedim(1, 3).contiguous() for one in maps]
        updated, kept = [], []
        for index, stream in enumerate(self.streams):
            features, on_itself = stream(pixels[index], pixels[:index] + pixels[index + 1 :])
            updated.append(features)
            kept.append(on_itself)
        show_map("attention on itself", torch.cat(kept, 3).movedim(3, 1), groups=len(kept))
        return self.mix(torch.cat(updated, 3).movedim(3, 1))


class _Stream(nn.Module):
    """One modality's attention, on (b, h, w, c) maps."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.relation = nn.Sequential(
            nn.Linear(2 * channels, channels),
            nn.GELU(),
            nn.Linear(channels, channels),
            nn.Sigmoid(),
        )
        self.noise = nn.Parameter(0.02 * torch.randn(2, channels))
        self.query, self.key, self.value = (nn.Linear(channels, channels) for _ in range(3))

    def forward(self, own: Tensor, others: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The updated features, and each head's attention on the modality's own entry."""
        key_noise, value_noise = self.noise.to(own.dtype)
        related = [own * self.relation(torch.cat([own, other], 3)) for other in others]
        keys = self.key(torch.stack([own + key_noise, *related]))
        values = self.value(torch.stack([own + value_noise, *others]))
        answers, weights = attend(self.query(own)[None], keys, values, self.heads)
        return own + answers[0], weights[0, 0]
