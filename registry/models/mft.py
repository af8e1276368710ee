"""After the Multimodal Fusion Transformer (Roy et al., IEEE TGRS 2023, arXiv:2203.16952)."""

import math
from collections.abc import Mapping

import torch
from einops import rearrange
from torch import Tensor, nn

from registry import Modality, register_model
from registry.attention import attend
from registry.blocks import conv_block
from registry.patches import FrameInputs, check_patch, local_mean

FILTERS = 8
LEAST_LENGTH = 9
LOGIT_LIMIT = 8.0
"""A tokeniser's logits stay within this, so that their exponentials can be summed directly."""


@register_model("mft")
class Mft(nn.Module):
    """After MFT: the second modality is the class token of a transformer over the cube's patch.

    The cube is the modality with the most channels. All the others together make the class
    token, and with no other the cube makes it too.

    Where ours differs: the tokens of all patches come from running sums, in one pass. A patch has
    no border to tell where its middle is, so the middle pixel is one more token. The 3D
    convolution steps along the bands, and only the class token is updated from layer to layer.

    Args:
        modalities: The inputs, by name. The engine supplies them.
        patch: The side of the square that each pixel's tokens sum up, an odd number of pixels.
        width: The channels of a token, a multiple of 8.
        tokens: How many tokens sum up the cube's patch.
        depth: The number of transformer layers.
        positions: At most this many places along the spectrum get the 3D convolution. The paper
            has one for each band.
    """

    stride = 1

    def __init__(
        self,
        modalities: Mapping[str, Modality],
        patch: int = 11,
        width: int = 64,
        tokens: int = 4,
        depth: int = 2,
        positions: int = 24,
    ) -> None:
        super().__init__()
        check_patch(patch)
        self.inputs = FrameInputs(modalities)
        bands, *others = self.inputs.channels
        step = math.ceil(bands / positions)
        length = max(LEAST_LENGTH, step + 1) | 1
        self.volume = nn.Sequential(
            nn.Conv3d(1, FILTERS, (length, 3, 3), (step, 1, 1), (length // 2, 1, 1), bias=False),
            nn.BatchNorm3d(FILTERS),
            nn.ReLU(inplace=True),
        ).to(memory_format=torch.channels_last_3d)
        stacked = FILTERS * math.ceil(bands / step)
        self.grouped = nn.Conv2d(stacked, width, 3, padding=1, groups=4, bias=False)
        self.pointwise = nn.Conv2d(stacked, width, 1, bias=False)
        self.cube_norm = nn.BatchNorm2d(width)
        self.second = conv_block(sum(others), width) if others else None

        self.cube_tokens = _Tokeniser(width, tokens, patch)
        self.class_token = _Tokeniser(width, 1, patch)
        self.places = nn.Parameter(0.02 * torch.randn(tokens + 2, 1, 1, 1, width))
        self.layers = nn.ModuleList(_Layer(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        cube, *others = self.inputs(inputs)
        cube = rearrange(self.volume(cube[:, None]), "b f d h w -> b h w (d f)").movedim(3, 1)
        cube = self.cube_norm(self.grouped(cube) + self.pointwise(cube)).relu()
        second = self.second(torch.cat(others, 1)) if self.second else cube

        middle = (cube + second).movedim(1, 3)[None]
        tokens = torch.cat([self.class_token(second), middle, self.cube_tokens(cube)])
        tokens = tokens + self.places.to(tokens.dtype)
        class_token, patch_tokens = tokens[:1], tokens[1:]
        for layer in self.layers:
            class_token = layer(class_token, patch_tokens)
        return self.norm(class_token[0]).movedim(3, 1)


class _Tokeniser(nn.Module):
    """(tokens, b, h, w, c) means over each pixel's patch, each weighted by a softmax over it."""

    def __init__(self, width: int, tokens: int, patch: int) -> None:
        super().__init__()
        self.patch = patch
        self.logits = nn.Conv2d(width, tokens, 1, bias=False)
        self.values = nn.Conv2d(width, width, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        logits = LOGIT_LIMIT * (self.logits(features).float() / LOGIT_LIMIT).tanh()
        weights, values = logits.exp().movedim(1, 3), self.values(features).movedim(1, 3)
        weighted = (weights[..., None] * values[..., None, :]).flatten(3).movedim(3, 1)
        sums = local_mean(weighted, self.patch)
        totals = local_mean(weights.movedim(3, 1), self.patch)
        sums = rearrange(sums, "b (t c) h w -> t b h w c", t=totals.shape[1])
        return (sums / rearrange(totals, "b t h w -> t b h w 1")).to(values.dtype)


class _Layer(nn.Module):
    """The class token attends to itself and the patch's tokens."""

    HEADS = 8

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, class_token: Tensor, patch_tokens: Tensor) -> Tensor:
        tokens = self.norm(torch.cat([class_token, patch_tokens]))
        found, _ = attend(self.query(tokens[:1]), self.key(tokens), self.value(tokens), self.HEADS)
        class_token = class_token + self.out(found)
        return class_token + self.mlp(class_token)
