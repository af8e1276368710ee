"""Fusion before the backbone."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from registry import Level, register_fusion


@register_fusion("early")
class Early(nn.Module):
    """Stack the inputs, after their stems, and send them through the first modality's encoder."""

    stage = "input"

    def __init__(self, levels: Mapping[str, Sequence[Level]]) -> None:
        super().__init__()

    def forward(self, pyramids: Mapping[str, Sequence[Tensor]]) -> Tensor:
        return torch.cat([pyramid[0] for pyramid in pyramids.values()], 1)
