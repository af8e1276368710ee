"""The check of an aligner."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from registry.aligner import ask_aligner
from registry.catalogue import ALIGNERS
from registry.testing.subjects import Subject, plugin_of, reported

SHIFT = np.array([12, 6])
TOLERANCE = 4


def check_aligner(aligner: Subject, **options: Any) -> None:
    """It must find a plain shift, as (x, y) from the first picture to the second, or give None.

    Args:
        aligner: A registered name, or a class.
        options: Its options.
    """
    plugin = plugin_of(aligner, ALIGNERS)
    generator = torch.Generator().manual_seed(0)
    layers = (torch.rand(1, 3, side, side, generator=generator) for side in (5, 17, 50))
    scene = sum(functional.interpolate(layer, (256, 256)) for layer in layers) / torch.tensor(3)
    moving, frame = scene[..., SHIFT[1] : 200, SHIFT[0] : 250], scene[..., :201, :245]

    with reported():
        built = plugin.build(None, options)
        answer = ask_aligner(plugin, built, moving.clone(), frame.clone())
        ask_aligner(plugin, built, moving.clone(), scene[..., :40, :50].flip(2))
    assert answer is not None, f"The {plugin} finds nothing in two crops of one picture."

    if isinstance(answer, tuple):
        assert len(answer[0]) >= 4, f"The {plugin} must match four points or more."
        found = np.median(answer[1] - answer[0], axis=0)
    else:
        x, y, depth = answer @ [100, 100, 1]
        found = np.array([x, y]) / depth - 100
    assert np.abs(found - SHIFT).max() < TOLERANCE, (
        f"The {plugin} moves the picture by {found.round(1).tolist()}, where {SHIFT.tolist()} is "
        "right. Answer in pixels, as (x, y), from the first picture to the second."
    )
