"""The check of a loss."""

from typing import Any

import torch
from torch import nn

from registry.catalogue import (
    LOSSES,
)
from registry.contract import UNLABELLED
from registry.testing.subjects import Subject, plugin_of, reported


def check_loss(loss: Subject, **options: Any) -> None:
    """Check that a loss prefers right answers and ignores unlabelled pixels.

    Args:
        loss: Its registered name, or its class.
        **options: The plug-in's options.
    """
    plugin = plugin_of(loss, LOSSES)
    with reported():
        module = plugin.build([900, 90, 10], options)
    labels = torch.arange(2 * 5 * 7).view(2, 5, 7) % 3
    right = 5.0 * nn.functional.one_hot(labels).movedim(-1, 1)
    labels[:, 0] = UNLABELLED
    wrong = (-right).requires_grad_()

    value = module(wrong, labels)
    assert value.ndim == 0, f"The {plugin} must return one number, not {tuple(value.shape)}."
    assert module(right, labels) < value, f"The {plugin} must be lower for right answers."
    (gradient,) = torch.autograd.grad(value, wrong)
    assert gradient.isfinite().all(), f"The {plugin} has gradients that are not finite."
    assert not gradient[:, :, 0].any(), f"The {plugin} must ignore pixels labelled {UNLABELLED}."
    nothing = module(wrong, torch.full_like(labels, UNLABELLED))
    assert nothing.isfinite(), f"The {plugin} must be finite on a batch with no labelled pixel."
