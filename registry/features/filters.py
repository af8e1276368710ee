"""Texture as the response to a bank of filters."""

from itertools import combinations_with_replacement

import numpy as np

from registry import Feature, Windows, register_feature
from registry.features.stacks import STATISTICS, across, crossed, operator, statistics

ANGLES = (0, 30, 60, 90, 120, 150)
WAVELENGTH, SIGMA = 14, 5
LAWS = {
    "l": (1, 4, 6, 4, 1),
    "e": (-1, -2, 0, 2, 1),
    "s": (-1, 0, 2, 0, -1),
    "w": (-1, 2, 0, -2, 1),
    "r": (1, -4, 6, -4, 1),
}
"""Level, edge, spot, wave and ripple."""
LAWS_PAIRS = [*combinations_with_replacement(LAWS, 2)]


@register_feature("gabor")
class Gabor(Feature):
    """Responses to stripes 14 pixels apart, in six directions."""

    kind = "texture"
    names = crossed(ANGLES, STATISTICS)

    def __call__(self, windows: Windows) -> np.ndarray:
        grey, side = windows.grey, windows.grey.shape[1]
        offsets = np.arange(-3 * SIGMA, 3 * SIGMA + 1)
        envelope = np.exp(-(offsets**2) / (2 * SIGMA**2))

        columns = []
        for angle in np.radians(ANGLES):
            x, y = (2 * np.pi * offsets * part(angle) / WAVELENGTH for part in (np.cos, np.sin))
            # cos(x + y) = cos x cos y − sin x sin y, so the kernel is two separable ones.
            even, odd = (
                operator(envelope * wave(y), side)
                @ across(grey, operator(envelope * wave(x), side))
                for wave in (np.cos, np.sin)
            )
            columns.append(statistics(even - odd))
        return np.hstack(columns)


@register_feature("laws")
class Laws(Feature):
    """Laws' texture energy: the size of the response to 5×5 masks, each with its transpose."""

    kind = "texture"
    names = crossed(map("".join, LAWS_PAIRS), STATISTICS)

    def __call__(self, windows: Windows) -> np.ndarray:
        grey = windows.grey - windows.grey.mean((1, 2), keepdims=True)
        down = {name: operator(np.array(mask), grey.shape[1]) for name, mask in LAWS.items()}
        along = {name: across(grey, matrix) for name, matrix in down.items()}

        def energy(first: str, second: str) -> np.ndarray:
            return np.abs(down[first] @ along[second])

        return np.hstack(
            [
                statistics(energy(a, a)) if a == b else statistics(energy(a, b) + energy(b, a)) / 2
                for a, b in LAWS_PAIRS
            ]
        )
