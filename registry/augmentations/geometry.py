"""Augmentations that move pixels."""

from collections.abc import Mapping

import numpy as np

from registry import Geometric, Modality, register_augmentation


@register_augmentation("flip")
class Flip(Geometric):
    """Mirror each axis and, with `transpose`, swap them. No value changes.

    With `upright`, only left and right are mirrored, for scenes that have a top and a bottom.
    """

    def __init__(
        self, modalities: Mapping[str, Modality], transpose: bool = True, upright: bool = False
    ) -> None:
        self.transpose, self.upright = transpose, upright

    def matrix(self, random: np.random.Generator) -> np.ndarray:
        if self.upright:
            return np.diag([random.choice([-1.0, 1.0]), 1.0, 1.0])
        mirror = np.diag([*random.choice([-1.0, 1.0], 2), 1.0])
        return mirror[[1, 0, 2]] if self.transpose and random.random() < 0.5 else mirror


@register_augmentation("affine")
class Affine(Geometric):
    """Rotate by up to `degrees`, zoom and stretch by up to those factors, and shift."""

    def __init__(
        self,
        modalities: Mapping[str, Modality],
        degrees: float = 45.0,
        zoom: float = 1.4,
        stretch: float = 1.2,
        shift: float = 0.0,
        probability: float = 0.7,
    ) -> None:
        self.limits = np.array([np.radians(degrees), np.log(zoom), np.log(stretch), shift, shift])
        self.probability = probability

    def matrix(self, random: np.random.Generator) -> np.ndarray:
        if random.random() >= self.probability:
            return np.eye(3)
        angle, zoom, stretch, x, y = random.uniform(-1, 1, 5) * self.limits
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])
        return turn @ np.diag(np.exp([zoom + stretch, zoom - stretch, 0]))
