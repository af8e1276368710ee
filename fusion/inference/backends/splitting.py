"""Split a network into a front for each modality, which sees single pixels, and the rest."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy

import torch
from torch import Tensor, nn

from fusion.inference.backends.probing import is_close, pointwise_output
from fusion.model.network import Network
from registry import Level
from registry.blocks import Standardise
from registry.pyramid import as_pyramid, resized


class Stems(nn.ModuleList):
    def forward(self, values: Tensor) -> Tensor:
        for step in self:
            values = as_pyramid(step(values))[0]
        return values


class Front(nn.Module):
    """From real values to one modality's features, whose `level` it knows.

    The values are first scaled by `factor` and `offset` or, if the chain begins with linear steps,
    multiplied by one `matrix` that stands for the scaling and all of those. Then come the `stems`.
    """

    factor: Tensor
    offset: Tensor
    matrix: Tensor | None

    def __init__(self, network: Network, name: str) -> None:
        super().__init__()
        modality, chain = network.modalities[name], network.body.encoders.chain(name)
        statistics = network.standardiser(name)
        self.is_raw = chain.raw
        factor = torch.ones(modality.channels) if chain.raw else statistics.variance.rsqrt()
        self.register_buffer("factor", factor)
        self.register_buffer("offset", -statistics.mean * factor * (not chain.raw))
        self.register_buffer("matrix", None)

        self.step_count, channels = 0, modality.channels
        for step in chain.steps:
            if (returned := pointwise_output(step, channels)) is None:
                break
            self.step_count, channels = self.step_count + 1, returned
        self.level = Level(channels, 1 / modality.scale)
        self._fold(list(_in_order(chain.steps[: self.step_count])), statistics)

    def forward(self, values: Tensor) -> Tensor:
        """From (b, h, w, channels) to (b, h, w, features)."""
        scaled = values * self.factor if self.matrix is None else values @ self.matrix
        return self.stems((scaled + self.offset).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    def _fold(self, layers: list[nn.Module], statistics: Standardise) -> None:
        """Which layers are linear is read off their answers, so it holds for any plug-in."""
        # Long steps keep rounding out of the differences, and reach the far side of any ReLU.
        steps = 1000 * (statistics.mean.square() + statistics.variance).sqrt()
        noise = torch.randn(2, 32, len(steps), generator=torch.Generator().manual_seed(0))
        trials = [noise[0] * steps, statistics.mean + noise[1] * statistics.variance.sqrt()]
        given = torch.cat([torch.zeros_like(steps)[None], steps.diag(), *trials])

        best = None
        for count in range(1, len(layers) + 1):
            self.stems = Stems(layers[:count])
            try:
                bias, ends, *answers = self(given[None, None])[0, 0].split([1, len(steps), 32, 32])
            except RuntimeError:  # Between two of its layers, a stem may have moved the axes.
                continue
            matrix = (ends - bias) / steps[:, None]
            pairs = zip(trials, answers, strict=True)
            if not all(is_close(trial @ matrix + bias, answer) for trial, answer in pairs):
                break
            if best is None or matrix.shape[1] <= best[1].shape[1]:
                best = count, matrix.contiguous(), bias[0].clone()
        folded = 0
        if best:
            folded, self.matrix, self.offset = best
        self.stems = Stems(layers[folded:])


def _in_order(modules: Iterable[nn.Module]) -> Iterator[nn.Module]:
    for module in modules:
        is_plain_chain = type(module).forward is nn.Sequential.forward
        yield from _in_order(module) if is_plain_chain else [module]  # type: ignore[arg-type]


class Rest(nn.Module):
    """From the fronts' (b, features, h, w), with sides that the stride divides, to logits."""

    def __init__(self, network: Network, fronts: Mapping[str, Front]) -> None:
        super().__init__()
        self.body, self.cell = network.body, network.cell
        self.scales = {name: int(modality.scale) for name, modality in network.modalities.items()}
        for name, front in fronts.items():
            for position in range(front.step_count):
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
