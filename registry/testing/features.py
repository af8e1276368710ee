"""The check of a hand-crafted feature."""

from typing import Any

import numpy as np

from registry.catalogue import (
    FEATURES,
)
from registry.contract import Modality
from registry.feature import Extractor
from registry.testing.subjects import PHOTO, Subject, plugin_of, reported


def check_feature(feature: Subject, modality: Modality = PHOTO, **options: Any) -> None:
    """Check a feature family on windows of several sizes.

    Args:
        feature: Its registered name, or its class.
        modality: The input to try it on. By default, a photo.
        **options: The plug-in's options.
    """
    plugin = plugin_of(feature, FEATURES)
    random = np.random.default_rng(0)
    with reported():
        extract = Extractor(modality, [(plugin, options)])
        for side in (1, 2, 5, 12, 25):
            windows = random.random((5, side, side, modality.channels), np.float32)
            windows[0], windows[1], windows[2] = 0, 0.5, 1
            alone = np.concatenate([extract(window[None]) for window in windows])
            assert np.allclose(extract(windows), alone, 1e-3, 1e-3), (
                f"The {plugin} must describe each window by its own pixels alone."
            )
