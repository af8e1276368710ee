"""The loss of a training step: the task's own terms, and those that modules add, by name."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import torch
from lightning.pytorch.utilities.memory import recursive_detach
from torch import Tensor, nn

from fusion.io.console import note
from fusion.model.bodies import OutputLayer, head_term
from fusion.model.network import Network
from fusion.recipe.schema import TrainConfig
from registry import Batch, FusionError, collect_losses, unknown
from registry.pyramid import resized
from registry.signals import Losses, Supervised, Term

Forward = Callable[[Mapping[str, Tensor]], Tensor]

DISTILLATION = "distillation"
LEAST_WIDTH = 16


class Loss(NamedTuple):
    """What a step minimises, and each term of it before it was weighted."""

    total: Tensor
    terms: dict[str, Tensor]


class AuxiliaryHead(nn.Module):
    """From supervised maps to logits. A pyramid is first summed from coarse to fine."""

    def __init__(self, widths: Sequence[int], output_layer: OutputLayer) -> None:
        super().__init__()
        width = max(widths[0], LEAST_WIDTH) if len(widths) > 1 else widths[0]
        self.projections = nn.ModuleList(
            nn.Conv2d(own, width, 1) for own in widths if len(widths) > 1
        )
        self.output = output_layer(width)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        if not self.projections:
            return self.output(maps[0])
        *finer, merged = (layer(map_) for layer, map_ in zip(self.projections, maps, strict=True))
        for map_ in reversed(finer):
            merged = map_ + resized(merged, map_.shape[2:])
        return self.output(merged.relu())


class Objective(nn.Module):
    """Runs a network on a batch, and weighs every loss term.

    Args:
        loss: The task's loss of logits and labels. It returns one number, or terms by name.
        config: The recipe's `train` section.
        modalities: The names of the network's inputs.
    """

    def __init__(self, loss: nn.Module, config: TrainConfig, modalities: Sequence[str]) -> None:
        super().__init__()
        self.loss, self.heads = loss, nn.ModuleList()
        self._positions: dict[tuple[object, ...], int] = {}
        self._asked = config.loss_weights.keys() - ({DISTILLATION} if config.teacher else set())
        self._weights = {head_term(name): config.modality_heads for name in modalities}
        self._weights |= config.loss_weights

    def discover(self, network: Network, batch: Batch, output_layer: OutputLayer) -> None:
        """Run one batch to check the terms' names, and build a head for each supervised map."""
        state = {key: value.clone() for key, value in network.state_dict().items()}
        with torch.random.fork_rng([]), collect_losses() as found:
            logits = network(batch.inputs)
            for key, call in self._wanted(found):
                if not call.are_logits:
                    self._positions[key] = len(self.heads)
                    widths = [map_.shape[1] for map_ in call.maps]
                    self.heads.append(AuxiliaryHead(widths, output_layer))
            own = self._task_terms(logits, batch.labels)
        network.load_state_dict(state)
        _detach_remembered(network)

        known = {term.name for term in [*own, *found.terms]}
        known |= {call.name for call in found.supervised}
        for name in sorted(self._asked - known):
            # A study gives its single-modality variants the weights of the fused model's terms.
            if len(network.modalities) > 1 or get_close_matches(name, known):
                raise unknown("loss term for train.loss_weights", name, known)
            note(f"This run has no loss term {name!r}, so its weight is unused.")

    def forward(
        self,
        network: Network,
        forward: Forward,
        batch: Batch,
        shown: Mapping[str, Tensor] | None = None,
    ) -> Loss:
        """The loss of one batch.

        Args:
            network: It knows how logits of any stride come onto the labels' grid.
            forward: From inputs to logits: the network, or a compiled form of it.
            batch: The crops.
            shown: For a modality that some crops lack, the indices of those that have it.
        """
        rows = {head_term(name): indices for name, indices in (shown or {}).items()}
        with collect_losses() as found:
            terms = self._task_terms(forward(batch.inputs), batch.labels)
        for key, call in self._wanted(found):
            logits, labels = network.on_grid(self._logits(key, call), batch.inputs), batch.labels
            if call.name in rows:
                logits, labels = logits[rows[call.name]], labels[rows[call.name]]
            if len(labels):
                value = self.of_task(logits, labels)
                terms.append(Term(call.name, value, call.weight))
        return self._weighed([*terms, *found.terms])

    def of_task(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The weighted sum of the task's own terms."""
        return self._weighed(self._task_terms(logits, labels)).total

    def _task_terms(self, logits: Tensor, labels: Tensor) -> list[Term]:
        values = self.loss(logits, labels)
        named = values if isinstance(values, Mapping) else {"task": values}
        return [Term(name, value, 1.0) for name, value in named.items()]

    def _weighed(self, terms: Sequence[Term]) -> Loss:
        values: dict[str, Tensor] = {}
        weighted = []
        for name, value, default in terms:
            value = value.float()
            values[name] = values.get(name, 0) + value.detach()
            if weight := self._weights.get(name, default):
                weighted.append(value if weight == 1 else weight * value)
        if not weighted:
            raise FusionError("train.loss_weights leaves no term of the task's loss above 0.")
        return Loss(sum(weighted[1:], weighted[0]), values)

    def _wanted(self, found: Losses) -> Iterator[tuple[tuple[object, ...], Supervised]]:
        """The calls whose weight is not 0, each with a key that is the same in every step."""
        seen = Counter[tuple[object, ...]]()
        for call in found.supervised:
            if self._weights.get(call.name, call.weight):
                kind = (call.name, *(map_.shape[1] for map_ in call.maps))
                seen[kind] += 1
                yield (*kind, seen[kind]), call

    def _logits(self, key: tuple[object, ...], call: Supervised) -> Tensor:
        if call.are_logits:
            return call.maps[0]
        if key not in self._positions:
            raise FusionError(
                f"supervise({call.name!r}, ...) got a map that it did not get in the first step, "
                "so the map has no output layer. Make the same calls in every step."
            )
        return self.heads[self._positions[key]](call.maps)


def _detach_remembered(network: nn.Module) -> None:
    """A module that keeps a map of its last call could otherwise not be copied for averaging."""
    for module in network.modules():
        for name, value in [*vars(module).items()]:
            kept = [*value.values()] if isinstance(value, dict) else value
            kept = kept if isinstance(kept, list | tuple) else [kept]
            if any(isinstance(one, Tensor) and not one.is_leaf for one in kept):
                vars(module)[name] = recursive_detach(value)
