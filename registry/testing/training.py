"""Checks of what steers training: optimisers, schedules, callbacks and loggers."""

import io
import math
import tempfile
from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any

import torch
from torch import nn
from torch.optim import SGD, Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from registry.catalogue import CALLBACKS, LOGGERS, OPTIMISERS, SCHEDULES
from registry.optimising import build_optimiser, build_schedule
from registry.plugin import Plugin
from registry.testing.subjects import Subject, plugin_of, reported

STEPS = 40


def check_optimiser(optimiser: Subject, **options: Any) -> None:
    """It must lower a loss, follow each group's rate, and go on unchanged from a saved state.

    Args:
        optimiser: A registered name, or a class.
        options: Its options.
    """
    plugin = plugin_of(optimiser, OPTIMISERS)

    def build(values: list[torch.Tensor]) -> tuple[list[nn.Parameter], Optimizer]:
        weights = [nn.Parameter(own.detach().clone()) for own in values]
        groups = [{"params": [own], "lr": 0.01, "weight_decay": 0.0} for own in weights]
        with reported():
            return weights, build_optimiser(plugin, groups, options)

    def advance(weights: list[nn.Parameter], built: Optimizer) -> None:
        def closure() -> Any:
            built.zero_grad()
            loss = weights[0].square().sum() + weights[1].square().sum()
            loss.backward()
            return loss

        for _ in range(STEPS // 2):
            built.step(closure=closure)

    start = [torch.linspace(1, 2, 6).view(2, 3), torch.linspace(1, 2, 4)]
    weights, built = build(start)
    advance(weights, built)
    assert all(own.norm() < first.norm() for own, first in zip(weights, start, strict=True)), (
        f"The {plugin} does not lower a simple loss. Its step must call the closure, which "
        "computes the gradients, under torch.enable_grad()."
    )
    copies, resumed = build([*weights])
    resumed.load_state_dict(_saved(built.state_dict(), plugin))
    advance(weights, built)
    advance(copies, resumed)
    assert all(map(torch.equal, weights, copies)), _forgets(plugin, "self.state")

    copies, other = build(start)
    other.param_groups[0]["lr"] = 0.001
    weights, built = build(start)
    advance(weights, built)
    advance(copies, other)
    assert not torch.equal(weights[0], copies[0]), (
        f"The {plugin} must read each group's 'lr' at every step, since the schedule changes it."
    )


def check_schedule(schedule: Subject, **options: Any) -> None:
    """Its rates must be finite and not negative to the end, and the same after a resume.

    Args:
        schedule: A registered name, or a class.
        options: Its options.
    """
    plugin = plugin_of(schedule, SCHEDULES)

    def build() -> LRScheduler:
        with reported():
            return build_schedule(plugin, SGD([nn.Parameter(torch.ones(1))], 0.1), options, STEPS)

    def rates(built: LRScheduler) -> list[float]:
        found = []
        for _ in range(STEPS // 2):
            found.append(built.optimizer.param_groups[0]["lr"])
            built.optimizer.step()
            built.step(0) if isinstance(built, ReduceLROnPlateau) else built.step()
        return found

    unbroken, resumed = build(), build()
    first = rates(unbroken)
    resumed.optimizer.load_state_dict(_saved(unbroken.optimizer.state_dict(), plugin))
    resumed.load_state_dict(_saved(unbroken.state_dict(), plugin))
    second = rates(unbroken)
    assert all(math.isfinite(rate) and rate >= 0 for rate in first + second), (
        f"The {plugin} gives a rate that is negative or not finite."
    )
    assert rates(resumed) == second, _forgets(plugin, "its attributes")


def check_callback(callback: Subject, **options: Any) -> None:
    """It must run in a short training, and its state must survive a checkpoint.

    Args:
        callback: A registered name, or a class.
        options: Its options.
    """
    from lightning.pytorch import Callback

    plugin = plugin_of(callback, CALLBACKS)
    with reported():
        used, fresh = (plugin.build(None, options) for _ in range(2))
    assert isinstance(used, Callback), f"The {plugin} must subclass lightning.Callback."
    _trained(plugin, lambda _: {"callbacks": [used]})

    if state := _saved(used.state_dict(), plugin):
        fresh.load_state_dict(state)
        assert repr(fresh.state_dict()) == repr(used.state_dict()), (
            f"The {plugin} must take back in load_state_dict all that its state_dict gives."
        )


def check_logger(logger: Subject, **options: Any) -> None:
    """It must take the values of a short training.

    Args:
        logger: A registered name, or a class.
        options: Its options.
    """
    from lightning.pytorch.loggers import Logger

    plugin = plugin_of(logger, LOGGERS)

    def arguments(folder: str) -> dict[str, Any]:
        built = plugin.build(None, options, save_dir=folder)
        assert isinstance(built, Logger), f"The {plugin} must subclass Lightning's Logger."
        built.log_hyperparams({"train": {"steps": STEPS, "patience": None}})
        return {"logger": built}

    _trained(plugin, arguments)


def _trained(plugin: Plugin, arguments: Callable[[str], dict[str, Any]]) -> None:
    from registry.testing.toy import train_toy

    with tempfile.TemporaryDirectory() as folder:
        with reported():
            given = arguments(folder)
        try:
            train_toy(folder, given)
        except Exception as error:
            raise AssertionError(f"The {plugin} fails in training: {error!r}") from error


def _saved(state: dict[str, Any], plugin: Plugin) -> dict[str, Any]:
    """The state as a resumed run gets it."""
    file = io.BytesIO()
    try:
        torch.save(state, file)
        return torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    except (UnpicklingError, AttributeError, TypeError):
        raise AssertionError(
            f"The state of the {plugin} may hold only tensors, numbers, text, lists and "
            "dictionaries, since a checkpoint is read without running code."
        ) from None


def _forgets(plugin: Plugin, place: str) -> str:
    return f"The {plugin} goes on differently after a resume. Keep all that changes in {place}."
