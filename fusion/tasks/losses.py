"""A recipe's registered losses as one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fusion.recipe.schema import Spec
from registry.catalogue import LOSSES


class SummedLoss(nn.ModuleList):
    def __init__(self, specs: Sequence[Spec], counts: Sequence[int]) -> None:
        super().__init__(LOSSES[spec.name].build(counts, spec.options) for spec in specs)
        self.names = [spec.name for spec in specs]

    def forward(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        terms: dict[str, Tensor] = {}
        with torch.autocast(logits.device.type, enabled=False):
            logits = logits.float().contiguous()
            for name, loss in zip(self.names, self, strict=True):
                terms[name] = terms.get(name, 0) + loss(logits, labels)
        return terms
