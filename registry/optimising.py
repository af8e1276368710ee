"""How an optimiser and a schedule are built, by the engine and by their conformance checks."""

from collections.abc import Mapping
from typing import Any

from torch.optim import Optimizer, SparseAdam
from torch.optim.lr_scheduler import LRScheduler

from registry.errors import FusionError
from registry.plugin import Plugin


def build_optimiser(
    plugin: Plugin,
    groups: list[dict[str, Any]],
    options: Mapping[str, Any],
    may_fuse: bool = False,
) -> Optimizer:
    """Build a registered optimiser.

    Args:
        plugin: The optimiser.
        groups: Parameter groups, each with its own `lr` and `weight_decay`.
        options: What the recipe gives it.
        may_fuse: Whether a fused kernel may be used, which rules out clipping.
    """
    optimiser = plugin.build(
        groups,
        options,
        lr=max(group["lr"] for group in groups),
        weight_decay=max(group["weight_decay"] for group in groups),
        may_fuse=may_fuse,
    )
    if not isinstance(optimiser, Optimizer):
        raise FusionError(f"The {plugin} must be a torch.optim.Optimizer.")
    if isinstance(optimiser, SparseAdam):
        raise FusionError(f"The {plugin} takes only sparse gradients, and these are dense.")
    return optimiser


def build_schedule(
    plugin: Plugin,
    optimiser: Optimizer,
    options: Mapping[str, Any],
    steps: int,
    mode: str = "max",
) -> LRScheduler:
    """Build a registered schedule.

    Args:
        plugin: The schedule.
        optimiser: The optimiser whose rates it sets.
        options: What the recipe gives it.
        steps: The length of the run.
        mode: `max` if a higher validation score is better, or else `min`.
    """
    rates = [group["lr"] for group in optimiser.param_groups]
    supplied = {"steps": steps, "total_steps": steps, "max_lr": rates}
    if plugin.factory.__name__ == "ReduceLROnPlateau":
        options = {"mode": mode, **options}
    schedule = plugin.build(optimiser, options, **supplied)
    if not isinstance(schedule, LRScheduler):
        raise FusionError(f"The {plugin} must be a torch.optim.lr_scheduler.LRScheduler.")
    return schedule
