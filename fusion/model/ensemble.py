"""Bodies made of whole models, which take real values and return logits themselves."""

import math
from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from fusion.model.bodies import Body, OutputLayer
from fusion.model.chain import Chain
from fusion.model.encoders import Encoders
from fusion.model.network import Network
from registry import FusionError, Level, Modality
from registry.pyramid import as_pyramid, dry_run, example, level_of, resized


class _RawChain(Chain):
    raw = True


class _RawBody(Body):
    def __init__(self, modalities: Mapping[str, Modality]) -> None:
        super().__init__()
        self.encoders = Encoders(modalities, dict.fromkeys(modalities, ()), None)
        self.encoders.distinct = [_RawChain(one, (), None) for one in modalities.values()]


class Ensemble(_RawBody):
    """The mean of several networks' logits.

    Args:
        modalities: All that any member takes.
        members: Networks with the same `cell` and the same outputs.
    """

    def __init__(self, modalities: Mapping[str, Modality], members: Sequence[Network]) -> None:
        super().__init__(modalities)
        self.scales = {name: int(modality.scale) for name, modality in modalities.items()}
        self.members = nn.ModuleList(members)
        self.stride, self.cell = math.lcm(*(one.stride for one in members)), members[0].cell

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        name, scale = next(iter(self.scales.items()))
        size = [side // (scale * self.cell) for side in inputs[name].shape[2:]]
        logits = []
        for member in self.members:
            assert isinstance(member, Network)
            prepared = {name: member.prepared(name, inputs[name]) for name in member.modalities}
            logits.append(resized(member.body(prepared).float(), size))
        return sum(logits[1:], logits[0]) / len(logits)


class PlainModule(_RawBody):
    """A module that was trained elsewhere, with nothing added before or after it.

    Args:
        modalities: What the module takes.
        module: From real values by modality to logits of any stride.
        output_layer: The task's, which says how many logits it needs.
    """

    def __init__(
        self, modalities: Mapping[str, Modality], module: nn.Module, output_layer: OutputLayer
    ) -> None:
        super().__init__(modalities)
        inputs = {name: example(level_of(modality)) for name, modality in modalities.items()}
        level, *others = dry_run(module, inputs, f"module {type(module).__name__}")
        (wanted,) = dry_run(output_layer(1), example(Level(1, 1)), "output layer")
        if others or level.channels != wanted.channels:
            raise FusionError(
                f"{type(module).__name__} returns {1 + len(others)} map of {level.channels} "
                f"channels, but the store's classes need one map of {wanted.channels} logits."
            )
        self.model, self.cell = module, max(int(level.stride), 1)
        self.stride = getattr(module, "stride", 32)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return as_pyramid(self.model(inputs))[0]
