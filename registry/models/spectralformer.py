"""After SpectralFormer (Hong et al., IEEE TGRS 2022, arXiv:2107.02988)."""

import math
from collections.abc import Mapping

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from registry import Modality, register_model
from registry.patches import FrameInputs, check_patch, local_mean


@register_model("spectralformer")
class SpectralFormer(nn.Module):
    """After SpectralFormer: a transformer over groups of neighbouring bands, with skips.

    From the third layer on, each layer's input is a learned blend with that of two layers before.

    Where ours differs: the paper has a token for each band, 64 channels and 5 layers, which is too
    much to run for every pixel, so the defaults are smaller. A token is made from the pixel, the
    mean of its 3 × 3 neighbours and the mean of its patch, not from each pixel of the patch. The
    paper takes one cube, and here each further modality is one more token.

    Args:
        modalities: The inputs, by name. The engine supplies them.
        patch: The side of the square that each pixel sees, an odd number. With 1 it sees itself.
        groups: At most this many tokens stand for the modality with the most channels. Each
            overlaps its neighbours by one band.
        width: The channels of a token.
        depth: The number of transformer layers.
        heads: The number of attention heads. It must divide `width`.
    """

    stride = 1

    def __init__(
        self,
        modalities: Mapping[str, Modality],
        patch: int = 7,
        groups: int = 10,
        width: int = 32,
        depth: int = 3,
        heads: int = 2,
    ) -> None:
        super().__init__()
        check_patch(patch)
        self.inputs = FrameInputs(modalities)
        bands, *others = self.inputs.channels
        self.sides = sorted({min(3, patch), patch} - {1})
        self.step = math.ceil(bands / groups)
        count, views = math.ceil(bands / self.step), len(self.sides) + 1
        self.padding = (1, count * self.step - bands + 1)

        self.embed_bands = nn.Linear(views * (self.step + 2), width)
        self.embed_others = nn.ModuleList(nn.Linear(views * channels, width) for channels in others)
        # The first place is the class token's, which starts as nothing but its place.
        self.places = nn.Parameter(0.2 * torch.randn(1 + count + len(others), width))
        self.layers = nn.ModuleList(_Layer(width, heads) for _ in range(depth))
        self.skips = nn.Parameter(torch.zeros(max(depth - 2, 0), len(self.places), 1))
        self.skips.requires_grad_(depth > 2)
        self.norm = nn.LayerNorm(width)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        maps = self.inputs(inputs)
        tokens = self._tokens(*maps)
        earlier = []
        for number, layer in enumerate(self.layers):
            earlier.append(tokens)
            if number >= 2:
                share = self.skips[number - 2].sigmoid().to(tokens.dtype)
                tokens = tokens + share * (earlier[number - 2] - tokens)
            tokens = layer(tokens, class_only=number == len(self.layers) - 1)
        _, _, rows, columns = maps[0].shape
        return rearrange(self.norm(tokens), "(b h w) 1 c -> b c h w", h=rows, w=columns)

    def _tokens(self, cube: Tensor, *others: Tensor) -> Tensor:
        """(pixels, tokens, width), the class token first."""
        groups = functional.pad(self._views(cube), self.padding).unfold(2, self.step + 2, self.step)
        tokens = [self.embed_bands(rearrange(groups, "p v g l -> p g (v l)"))]
        for embed, values in zip(self.embed_others, others, strict=True):
            tokens.append(embed(rearrange(self._views(values), "p v c -> p 1 (v c)")))
        joined = functional.pad(torch.cat(tokens, 1), (0, 0, 1, 0))
        return joined + self.places.to(joined.dtype)

    def _views(self, values: Tensor) -> Tensor:
        views = [values, *(local_mean(values, side) for side in self.sides)]
        return torch.stack([rearrange(view, "b c h w -> (b h w) c") for view in views], 1)


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, tokens: Tensor, class_only: bool) -> Tensor:
        projected = self.project(tokens)
        queries, keys, values = rearrange(projected, "p t (k n d) -> k p n t d", k=3, n=self.heads)
        if class_only:
            tokens, queries = tokens[:, :1], queries[:, :, :1]
        # The fused kernels are made for long sequences, and limit the batch on a GPU.
        scores = queries @ keys.transpose(2, 3) * keys.shape[3] ** -0.5
        found = scores.softmax(3).to(values.dtype) @ values
        tokens = tokens + self.out(rearrange(found, "p n t d -> p t (n d)"))
        return tokens + self.mlp(tokens)
