"""The check of an augmentation."""

from typing import Any

import numpy as np
import torch

from registry.augmentation import Batch, Geometric
from registry.catalogue import (
    AUGMENTATIONS,
)
from registry.pyramid import level_of
from registry.testing.subjects import CUBE, PHOTO, Subject, plugin_of, random_map, reported


def check_augmentation(augmentation: Subject, **options: Any) -> None:
    """Check what an augmentation returns, and that the seed decides its draws.

    Args:
        augmentation: Its registered name, or its class.
        **options: The plug-in's options.
    """
    plugin = plugin_of(augmentation, AUGMENTATIONS)
    modalities = {"rgb": PHOTO, "hsi": CUBE}
    with reported():
        step = plugin.build(modalities, options)
    unseeded = f"The {plugin} must draw only from the generator that the engine seeds."

    if isinstance(step, Geometric):
        first, second = (step.matrix(np.random.default_rng(0)) for _ in range(2))
        assert first.shape == (3, 3), f"The {plugin} must return a 3×3 matrix."
        assert abs(np.linalg.det(first)) > 1e-6, f"The {plugin} flattens the crop to a line."
        assert np.array_equal(first, second), unseeded
        return

    results = []
    for _ in range(2):
        torch.manual_seed(0)
        inputs = {name: random_map(level_of(m), 2, (15, 21)) for name, m in modalities.items()}
        shapes = {name: values.shape for name, values in inputs.items()}
        results.append(step(Batch(inputs, torch.zeros(2, 15, 21, dtype=torch.long))).inputs)
    for name, shape in shapes.items():
        assert results[0][name].shape == shape, f"The {plugin} changed the shape of {name}."
        assert results[0][name].isfinite().all(), f"The {plugin} made {name} not finite."
        assert torch.equal(results[0][name], results[1][name]), unseeded
