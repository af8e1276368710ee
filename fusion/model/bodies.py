"""From prepared inputs to logits: fusion of inputs, features or logits, or a whole model."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from fusion.model.chain import pretrained_override
from fusion.model.encoders import Encoders
from fusion.model.neck import Neck, common_levels
from fusion.recipe.schema import ModelConfig, Spec
from registry import FusionError, Level, Modality, supervise, unknown
from registry.catalogue import DECODERS, FUSIONS, MODELS
from registry.level_fusion import STAGES, build_head, stage_of
from registry.pyramid import as_pyramid, dry_run, example, level_of, resized

OutputLayer = Callable[[int], nn.Module]


def head_term(modality: str) -> str:
    """The name of the loss term of a modality's own head."""
    return f"{modality}_head"


class Top(nn.Module):
    """A decoder and the task's output layer."""

    def __init__(self, levels: Sequence[Level], spec: Spec, output_layer: OutputLayer) -> None:
        super().__init__()
        plugin = DECODERS[spec.name]
        self.decoder = plugin.build(levels, spec.options)
        level = _one_map(self.decoder, [example(level) for level in levels], str(plugin))
        self.output = output_layer(level.channels)
        self.cell = max(int(level.stride), 1)

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        return self.output(as_pyramid(self.decoder(pyramid))[0])


class Body(nn.Module):
    """What the network needs to know of any body. Sizes must be multiples of `stride`."""

    encoders: Encoders
    stride: int
    cell = 1
    """The side, in frame pixels, of what one output stands for."""

    def fit(self, samples: Mapping[str, list[Tensor]]) -> None:
        self.encoders.fit(samples)

    def encoder_parts(self, name: str) -> list[nn.Module]:
        """The layers that the recipe lists as a modality's stems and encoder."""
        return [self.encoders.chain(name)]


class FeatureFusion(Body):
    """Encoders, then the head, then the decoder. With one modality there is no head."""

    def __init__(
        self, modalities: Mapping[str, Modality], config: ModelConfig, output_layer: OutputLayer
    ) -> None:
        super().__init__()
        self.encoders = Encoders(modalities, config.encoders, config.pretrained)
        levels = common_levels(self.encoders.levels.values(), config.widths)
        self.necks = nn.ModuleList(Neck(chain.levels, levels) for chain in self.encoders.distinct)
        self.stride = int(levels[-1].stride)
        self.head = None
        if len(modalities) > 1:
            self.head, levels = _head(config.fusion, dict.fromkeys(modalities, levels))
        self.top = Top(levels, config.decoder, output_layer)
        self.cell = self.top.cell

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        pyramids = {
            name: self.necks[self.encoders.position[name]](pyramid)
            for name, pyramid in self.encoders(inputs).items()
        }
        if self.head is None:
            return self.top(*pyramids.values())
        for name, pyramid in pyramids.items():
            supervise(head_term(name), pyramid, weight=0)
        return self.top(as_pyramid(self.head(pyramids)))


class LogitFusion(Body):
    """A whole single-modality network for each modality, and a head on their logits."""

    def __init__(
        self, modalities: Mapping[str, Modality], config: ModelConfig, output_layer: OutputLayer
    ) -> None:
        super().__init__()
        self.encoders = Encoders(modalities, config.encoders, config.pretrained)
        self.necks, self.tops = nn.ModuleList(), nn.ModuleList()
        self.stride = 1
        for chain in self.encoders.distinct:
            levels = common_levels([chain.levels], config.widths)
            self.necks.append(Neck(chain.levels, levels))
            self.tops.append(Top(levels, config.decoder, output_layer))
            self.stride = max(self.stride, int(levels[-1].stride))
        logits = Level(
            dry_run(output_layer(1), example(Level(1, 1)), "output layer")[0].channels, 1
        )
        self.head, _ = _head(config.fusion, {name: [logits] for name in modalities})
        self.scales = {name: int(modality.scale) for name, modality in modalities.items()}

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        logits = {}
        for name, pyramid in self.encoders(inputs).items():
            position = self.encoders.position[name]
            size = [side // self.scales[name] for side in inputs[name].shape[2:]]
            logits[name] = [resized(self.tops[position](self.necks[position](pyramid)), size)]
            supervise(head_term(name), logits[name], weight=0, are_logits=True)
        return as_pyramid(self.head(logits))[0]


class InputFusion(Body):
    """The first modality's last encoder is the trunk. All else runs before the head, as stems."""

    def __init__(
        self, modalities: Mapping[str, Modality], config: ModelConfig, output_layer: OutputLayer
    ) -> None:
        super().__init__()
        first = next(iter(modalities))
        *stems, trunk = config.encoders[first]
        self.encoders = Encoders(modalities, {**config.encoders, first: stems}, config.pretrained)
        finest = {name: levels[0] for name, levels in self.encoders.levels.items()}
        stride = min(level.stride for level in finest.values())
        self.head, (stacked, *_) = _head(
            config.fusion, {name: [Level(level.channels, stride)] for name, level in finest.items()}
        )
        joined = Modality(first, stacked.channels, scale=1 / stacked.stride)
        alone = config.model_copy(update={"encoders": {first: (trunk,)}})
        self.trunk = FeatureFusion({first: joined}, alone, output_layer)
        self.name, self.cell = first, self.trunk.cell
        strides = [levels[-1].stride for levels in self.encoders.levels.values()]
        self.stride = int(max(self.trunk.stride, *strides))

    def fit(self, samples: Mapping[str, list[Tensor]]) -> None:
        super().fit(samples)
        if self.trunk.encoders.chain(self.name).learns_without_gradients:
            together = [
                dict(zip(samples, one, strict=True)) for one in zip(*samples.values(), strict=True)
            ]
            with torch.no_grad():
                self.trunk.fit({self.name: [self._stacked(inputs) for inputs in together]})

    def encoder_parts(self, name: str) -> list[nn.Module]:
        trunk = self.trunk.encoder_parts(name) if name == self.name else []
        return [*super().encoder_parts(name), *trunk]

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.trunk({self.name: self._stacked(inputs)})

    def _stacked(self, inputs: Mapping[str, Tensor]) -> Tensor:
        maps = {name: pyramid[0] for name, pyramid in self.encoders(inputs).items()}
        size = max(map_.shape[2:] for map_ in maps.values())
        return as_pyramid(self.head({name: [resized(m, size)] for name, m in maps.items()}))[0]


class WholeModel(Body):
    """A network from `register_model`, followed by the task's output layer."""

    def __init__(
        self, modalities: Mapping[str, Modality], config: ModelConfig, output_layer: OutputLayer
    ) -> None:
        super().__init__()
        assert config.network is not None
        plugin = MODELS[config.network.name]
        self.encoders = Encoders(modalities, dict.fromkeys(modalities, ()), None)
        options = config.network.options | pretrained_override(plugin, config.pretrained)
        self.model = plugin.build(modalities, options)
        inputs = {name: example(level_of(modality)) for name, modality in modalities.items()}
        level = _one_map(self.model, inputs, str(plugin))
        self.output, self.cell = output_layer(level.channels), max(int(level.stride), 1)
        # Its inner strides cannot be seen from outside, and 32 suits the usual backbones.
        self.stride = getattr(self.model, "stride", 32)

    def fit(self, samples: Mapping[str, list[Tensor]]) -> None:
        if hasattr(self.model, "fit"):
            self.model.fit(samples)

    def encoder_parts(self, name: str) -> list[nn.Module]:
        return [self.model.encoder_of(name)] if hasattr(self.model, "encoder_of") else []

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.output(as_pyramid(self.model(inputs))[0])


def build_body(
    modalities: Mapping[str, Modality], config: ModelConfig, output_layer: OutputLayer
) -> Body:
    """The body that a recipe describes.

    Args:
        modalities: The inputs, by name.
        config: The recipe's `model` section.
        output_layer: Makes the task's last layer, given the number of channels before it.
    """
    if config.network:
        return WholeModel(modalities, config, output_layer)
    stage = stage_of(FUSIONS[config.fusion.name]) if len(modalities) > 1 else "features"
    if stage not in STAGES:
        raise unknown(f"stage of fusion {config.fusion.name!r}", stage, STAGES)
    body = {"input": InputFusion, "features": FeatureFusion, "logits": LogitFusion}[stage]
    return body(modalities, config, output_layer)


def _head(spec: Spec, levels: Mapping[str, Sequence[Level]]) -> tuple[nn.Module, list[Level]]:
    plugin = FUSIONS[spec.name]
    head = build_head(plugin, levels, spec.options)
    pyramids = {name: [example(level) for level in own] for name, own in levels.items()}
    return head, dry_run(head, pyramids, str(plugin))


def _one_map(module: nn.Module, given: object, who: str) -> Level:
    levels = dry_run(module, given, who)
    if len(levels) != 1:
        raise FusionError(f"The {who} returned {len(levels)} maps. It must return one.")
    return levels[0]
