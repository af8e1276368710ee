"""After SpectralFormer (Hong et al., IEEE TGRS 2022, arXiv:2107.02988)."""

import math
from collections.abc import Mapping, Sequence

import torch
from einops import einsum, rearrange
from torch import Tensor, nn
from torch.nn import functional

from registry import Modality, register_model
from registry.patches import FrameInputs, check_patch, local_mean

RIDGE = 0.01
"""Added to the variances of standardised values, so that whitening does not amplify noise."""


@register_model("spectralformer")
class SpectralFormer(nn.Module):
    """After SpectralFormer: a transformer over groups of neighbouring bands, with skips.

    From the third layer on, each layer's input is a learned blend with that of two layers before.

    Where ours differs: the paper has a token for each band, 64 channels and 5 layers, which is too
    much to run for every pixel, so the defaults are smaller. A token is made from the pixel, the
    mean of its 3 × 3 neighbours and the mean of its patch, not from each pixel of the patch. Each
    group has its own whitened embedding, and the class token starts from the sum of the others,
    which both make it learn in far fewer steps. The paper takes one cube, and here each further
    modality is one more token.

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

        shapes = [(count, self.step + 2), *((1, channels) for channels in others)]
        self.embeddings = nn.ModuleList(_Embedding(n, views * size, width) for n, size in shapes)
        self.places = nn.Parameter(0.2 * torch.randn(1 + count + len(others), width))
        self.layers = nn.ModuleList(_Layer(width, heads) for _ in range(depth))
        self.skips = nn.Parameter(torch.zeros(max(depth - 2, 0), len(self.places), 1))
        self.skips.requires_grad_(depth > 2)
        self.norm = nn.LayerNorm(width)

    def fit(self, samples: Mapping[str, Sequence[Tensor]]) -> None:
        crops = zip(*samples.values(), strict=True)
        found = [self._groups(*self.inputs(dict(zip(samples, own, strict=True)))) for own in crops]
        for embedding, *groups in zip(self.embeddings, *found, strict=True):
            assert isinstance(embedding, _Embedding)
            embedding.fit(groups)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        maps = self.inputs(inputs)
        pairs = zip(self.embeddings, self._groups(*maps), strict=True)
        tokens = torch.cat([embed(groups) for embed, groups in pairs], 1)
        class_token = tokens.sum(1, keepdim=True) * (len(self.places) - 1) ** -0.5
        tokens = torch.cat([class_token, tokens], 1) + self.places.to(tokens.dtype)
        earlier = []
        for number, layer in enumerate(self.layers):
            earlier.append(tokens)
            if number >= 2:
                share = self.skips[number - 2].sigmoid().to(tokens.dtype)
                tokens = tokens + share * (earlier[number - 2] - tokens)
            tokens = layer(tokens, class_only=number == len(self.layers) - 1)
        _, _, rows, columns = maps[0].shape
        return rearrange(self.norm(tokens), "(b h w) 1 c -> b c h w", h=rows, w=columns)

    def _groups(self, cube: Tensor, *others: Tensor) -> list[Tensor]:
        """For each modality, the (pixels, groups, values) that its tokens are made from."""
        bands = functional.pad(self._views(cube), self.padding).unfold(2, self.step + 2, self.step)
        whole = [rearrange(self._views(values), "p v c -> p 1 (v c)") for values in others]
        return [rearrange(bands, "p v g l -> p g (v l)"), *whole]

    def _views(self, values: Tensor) -> Tensor:
        views = [values, *(local_mean(values, side) for side in self.sides)]
        return torch.stack([rearrange(view, "b c h w -> (b h w) c") for view in views], 1)


class _Embedding(nn.Module):
    """From (pixels, groups, values) to tokens, with weights that act on whitened values."""

    whitening: Tensor

    def __init__(self, groups: int, values: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.6 * torch.randn(groups, values, width) / math.sqrt(values))
        self.register_buffer("whitening", torch.eye(values).repeat(groups, 1, 1))

    def fit(self, crops: Sequence[Tensor]) -> None:
        products = sum(einsum(one, one, "p g i, p g j -> g i j").double() for one in crops)
        variances, axes = torch.linalg.eigh(products / sum(map(len, crops)))
        self.whitening.copy_(axes * (variances.clamp(min=0) + RIDGE).rsqrt()[:, None] @ axes.mT)

    def forward(self, groups: Tensor) -> Tensor:
        return einsum(groups, self.whitening @ self.weight, "p g i, g i c -> p g c")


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
