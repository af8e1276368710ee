"""What any module can tell the engine from inside `forward`: loss terms, and maps to show.

Each call does nothing unless something is collecting, so prediction and export pay nothing.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from einops import reduce
from torch import Tensor

from registry.errors import FusionError


class Term(NamedTuple):
    """One call of `add_loss`."""

    name: str
    value: Tensor
    weight: float


class Supervised(NamedTuple):
    """One call of `supervise`, with its maps from fine to coarse."""

    name: str
    maps: list[Tensor]
    weight: float
    are_logits: bool


class ShownMap(NamedTuple):
    """One call of `show_map`. `values` are float32 (batch, groups, rows, columns), on the CPU."""

    name: str
    values: Tensor


@dataclass
class Losses:
    """What the modules asked for during one training step, in the order of their calls."""

    terms: list[Term] = field(default_factory=list)
    supervised: list[Supervised] = field(default_factory=list)


class _Collectors(threading.local):
    losses: Losses | None = None
    maps: list[ShownMap] | None = None


_active = _Collectors()


def add_loss(name: str, value: Tensor, weight: float = 1.0) -> None:
    """Add a term to the loss of this training step. Outside training it does nothing.

    Args:
        name: Its name in `train.loss_weights` and in the logs. Terms of one name are summed.
        value: A tensor that holds one number.
        weight: What it is multiplied by, unless `train.loss_weights` names it.
    """
    if _active.losses is None:
        return
    if not isinstance(value, Tensor) or value.numel() != 1:
        given = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
        raise FusionError(
            f"add_loss({name!r}, ...) takes a tensor of one number, but got {given}. "
            "Reduce it with .mean(), and do not call .item()."
        )
    _active.losses.terms.append(Term(name, value.reshape(()), weight))


def supervise(
    name: str, features: Tensor | Sequence[Tensor], weight: float = 1.0, *, are_logits: bool = False
) -> None:
    """Make an inner map predict the labels, by the task's own loss. Only training does so.

    The engine adds an output layer, and brings its answer to the labels' grid. That layer is no
    part of the saved network.

    Args:
        name: The term's name in `train.loss_weights` and in the logs. Calls of one name are summed.
        features: A (batch, channels, rows, columns) map of any stride, or a pyramid of them.
        weight: What the term is multiplied by, unless `train.loss_weights` names it.
        are_logits: The map already holds the task's logits, so it gets no output layer.
    """
    if _active.losses is None:
        return
    maps = [features] if isinstance(features, Tensor) else list(features)
    if not maps or any(map_.ndim != 4 for map_ in maps):
        raise FusionError(
            f"supervise({name!r}, ...) takes (batch, channels, rows, columns) maps, but got "
            f"{[tuple(map_.shape) for map_ in maps]}."
        )
    _active.losses.supervised.append(Supervised(name, maps, weight, are_logits))


def show_map(name: str, values: Tensor, groups: int = 1) -> None:
    """Offer a gate or attention map to the run's report. At any other time it does nothing.

    Args:
        name: The map's caption.
        values: (batch, rows, columns) or (batch, channels, rows, columns), of any stride.
        groups: How many pictures to make, each the mean of an equal share of the channels.
            As many groups as there are modalities are captioned with their names.
    """
    if _active.maps is None:
        return
    values = values[:, None] if values.ndim == 3 else values
    if values.ndim != 4 or values.shape[1] % groups:
        raise FusionError(
            f"show_map({name!r}, ...) takes a (batch, channels, rows, columns) map whose channels "
            f"divide into {groups} groups, but got shape {tuple(values.shape)}."
        )
    means = reduce(values.detach().float(), "b (g c) h w -> b g h w", "mean", g=groups)
    _active.maps.append(ShownMap(name, means.cpu()))


@contextmanager
def collect_losses() -> Iterator[Losses]:
    """Gather this thread's calls of `add_loss` and `supervise`, as a loop of your own must."""
    before = _active.losses
    _active.losses = Losses()
    try:
        yield _active.losses
    finally:
        _active.losses = before


@contextmanager
def collect_maps() -> Iterator[list[ShownMap]]:
    """Gather this thread's calls of `show_map`. A head's levels come from fine to coarse."""
    before = _active.maps
    _active.maps = []
    try:
        yield _active.maps
    finally:
        _active.maps = before
