"""The optimiser and the schedule that a recipe names, over the parameters that learn."""

from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from fusion.model.chain import Chain
from fusion.recipe.schema import TrainConfig
from registry import FusionError
from registry.catalogue import OPTIMISERS, SCHEDULES
from registry.optimising import build_optimiser, build_schedule


def optimiser_and_schedule(
    module: nn.Module, config: TrainConfig, mode: str
) -> tuple[Optimizer, LRScheduler]:
    """Build both.

    Args:
        module: Holds everything that learns.
        config: The recipe's `train` section, with its number of steps settled.
        mode: `max` if a higher validation score is better, or else `min`.
    """
    # Lightning cannot clip for a fused optimiser, or show the true gradients under float16.
    may_fuse = not (config.clip or config.precision in (16, "16"))
    chosen, groups = config.optimiser, parameter_groups(module, config)
    optimiser = build_optimiser(OPTIMISERS[chosen.name], groups, chosen.options, may_fuse)
    chosen, steps = config.schedule, config.steps or 1
    return optimiser, build_schedule(SCHEDULES[chosen.name], optimiser, chosen.options, steps, mode)


def parameter_groups(module: nn.Module, config: TrainConfig) -> list[dict[str, Any]]:
    """Pretrained layers learn more slowly, and biases and norms do not decay."""
    pretrained = {
        parameter
        for chain in module.modules()
        if isinstance(chain, Chain)
        for position in chain.pretrained_steps
        for parameter in chain.steps[position].parameters()
    }
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
    for parameter in module.parameters():
        if parameter.requires_grad:
            groups.setdefault((parameter in pretrained, parameter.ndim > 1), []).append(parameter)
    if not groups:
        raise FusionError("No part of the network is left to learn. Freeze less of it.")
    return [
        {
            "params": parameters,
            "lr": config.rate * (config.pretrained_rate if slow else 1),
            "weight_decay": config.weight_decay * decays,
        }
        for (slow, decays), parameters in groups.items()
    ]
