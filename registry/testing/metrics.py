"""The conformance check of a metric."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torchmetrics import Metric

from registry.catalogue import METRICS
from registry.pooling import check_pooling, pooled_value, state_after
from registry.testing.subjects import Subject, plugin_of, reported


def check_metric(
    metric: Subject,
    classes: Sequence[str] = ("background", "chip", "capacitor"),
    samples: Sequence[tuple[Any, Any]] | None = None,
    **options: Any,
) -> None:
    """Check that a metric gives one number, pools over samples, and points the way it says.

    Args:
        metric: A registered name, or the class.
        classes: The names that it is built with.
        samples: The (predicted, truth) of two samples or more, with some mistakes in each
            prediction. By default they are class numbers, as in segmentation and classification.
        **options: The metric's options.
    """
    plugin = plugin_of(metric, METRICS)
    with reported():
        fresh = plugin.build(list(classes), options)
    assert isinstance(fresh, Metric), f"The {plugin} must be a torchmetrics.Metric."
    assert fresh.higher_is_better is not None, f"The {plugin} must set higher_is_better."

    samples = samples or _class_numbers(len(classes))
    states = [state_after(fresh, *sample) for sample in samples]
    perfect = [state_after(fresh, truth, truth) for _, truth in samples]
    with reported():
        check_pooling(fresh, samples)
        flawed, best = (pooled_value(fresh.clone(), own) for own in (states, perfect))
    assert math.isfinite(flawed), f"The {plugin} gives {flawed}."
    assert best >= flawed if fresh.higher_is_better else best <= flawed, (
        f"The {plugin} gives {best:.3g} for the truth and {flawed:.3g} for mistakes, "
        f"but sets higher_is_better = {fresh.higher_is_better}."
    )


def _class_numbers(classes: int) -> list[tuple[Any, Any]]:
    """Samples of unequal size and quality, on which a mean of means differs from the mean."""
    generator, samples = torch.Generator().manual_seed(0), []
    for count, right in ((40 * classes, 0.8), (300 * classes, 0.3)):
        truth, guess = torch.randint(classes, (2, count), generator=generator)
        is_right = torch.rand(count, generator=generator) < right
        samples.append((truth.where(is_right, guess), truth))
    return samples
