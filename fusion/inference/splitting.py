"""Split a network into a front for each modality, which sees single pixels, and the rest."""

from collections.abc import Mapping
from copy import deepcopy

import torch
from torch import Tensor, nn

from fusion.inference.probing import pointwise_output
from fusion.model.network import Network
from registry import Level
from registry.pyramid import as_pyramid, resized


class Stems(nn.ModuleList):
    def forward(self, values: Tensor) -> Tensor:
        for step in self:
            values = as_pyramid(step(values))[0]
        return values


class Front(nn.Module):
    """Real values × `factor` + `offset` is what `stems` take. `level` describes what they give."""

    factor: Tensor
    offset: Tensor

    def __init__(self, network: Network, name: str) -> None:
        super().__init__()
        modality, chain = network.modalities[name], network.body.encoders.chain(name)
        statistics = network.standardiser(name)
        self.is_raw = chain.raw
        factor = torch.ones(modality.channels) if chain.raw else statistics.variance.rsqrt()
        self.register_buffer("factor", factor)
        self.register_buffer("offset", -statistics.mean * factor * (not chain.raw))

        self.stems, channels = Stems(), modality.channels
        for step in chain.steps:
            if (returned := pointwise_output(step, channels)) is None:
                break
            self.stems.append(step)
            channels = returned
        self.level = Level(channels, 1 / modality.scale)

    def forward(self, values: Tensor) -> Tensor:
        """From (b, h, w, channels) to (b, h, w, features)."""
        return self.stems((values * self.factor + self.offset).movedim(3, 1)).movedim(1, 3)


class Rest(nn.Module):
    """From the fronts' (b, features, h, w), with sides that the stride divides, to logits."""

    def __init__(self, network: Network, fronts: Mapping[str, Front]) -> None:
        super().__init__()
        self.body, self.cell = network.body, network.cell
        self.scales = {name: int(modality.scale) for name, modality in network.modalities.items()}
        for name, front in fronts.items():
            for position in range(len(front.stems)):
                self.body.encoders.chain(name).steps[position] = nn.Identity()

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        name, scale = next(iter(self.scales.items()))
        size = [side // (scale * self.cell) for side in features[name].shape[2:]]
        return resized(self.body({name: features[name] for name in self.scales}), size)


def split(network: Network) -> tuple[dict[str, Front], Rest]:
    """Parts of a copy, in float32 on the CPU."""
    network = deepcopy(network).cpu().eval().requires_grad_(False)
    fronts = {name: Front(network, name).eval() for name in network.modalities}
    return fronts, Rest(network, fronts).eval()
