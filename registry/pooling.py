"""Take a torchmetrics metric's state after each sample, and score any set of samples from those.

States are joined as torchmetrics joins those of several processes: by their `dist_reduce_fx`.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_sum

from registry.errors import FusionError

State = dict[str, Any]
"""A tensor, or a list of tensors, for each state of a metric and of the metrics that it holds."""


def state_after(metric: Metric, *inputs: Any) -> State:
    """The state that one update leaves in a fresh copy of `metric`."""
    metric = metric.clone()
    metric.update(*inputs)
    return {key: part.metric_state[name] for key, part, name in _states(metric)}


def pooled_value(metric: Metric, states: Sequence[State]) -> float:
    """What `metric` computes after the updates that left `states`. This overwrites its state."""
    if not states:
        return math.nan
    for part in _parts(metric).values():
        part.reset()
    for key, part, name in _states(metric):
        values = [state[key] for state in states]
        if isinstance(values[0], list):
            setattr(part, name, [item for items in values for item in items])
            continue
        # `merge_state` would be public, but refuses a metric that leaves `full_state_update` unset.
        reduce: Any = part._reductions[name]
        # torchmetrics' own metrics join such states in compute(). A user's are mostly counts.
        if reduce is None and not type(part).compute.__module__.startswith("torchmetrics."):
            reduce = dim_zero_sum
        stacked = torch.stack(values)
        setattr(part, name, reduce(stacked) if reduce else stacked)
    return value_of(metric)


def value_of(metric: Metric) -> float:
    """A metric's one number, from this process's state alone."""
    for part in _parts(metric).values():
        part.distributed_available_fn = lambda: False
    with warnings.catch_warnings(action="ignore"):  # Its state was set, and not updated.
        value = metric.compute()
    if isinstance(value, dict) or torch.as_tensor(value).numel() != 1:
        raise FusionError("Its compute() must return one number.")
    return float(value)


def check_pooling(metric: Metric, samples: Sequence[tuple]) -> None:
    """Refuse a metric whose joined states give another value than its own updates do.

    Args:
        metric: The metric, before any update.
        samples: The arguments of two updates or more.
    """
    updated, states = metric.clone(), [state_after(metric, *sample) for sample in samples]
    for sample in samples:
        updated.update(*sample)
    try:
        expected = value_of(updated)
    except ValueError:  # So few samples may be too few for it, and then show nothing.
        return
    try:
        found = pooled_value(metric.clone(), states)
    except Exception:
        found = None
    if found is None or not torch.tensor(found).isclose(torch.tensor(expected), 1e-3, 1e-6, True):
        raise FusionError(
            "Its value for two samples cannot be had from each one's state, as folds, studies and "
            "several devices need. Keep all that it counts in add_state(...), with "
            "dist_reduce_fx set to sum, min, max or, for a list, cat."
        )


def _parts(metric: Metric) -> dict[str, Metric]:
    return {path: part for path, part in metric.named_modules() if isinstance(part, Metric)}


def _states(metric: Metric) -> Iterator[tuple[str, Metric, str]]:
    for path, part in _parts(metric).items():
        yield from ((f"{path}.{name}", part, name) for name in part.metric_state)
