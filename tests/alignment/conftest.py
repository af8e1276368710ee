import cv2
import numpy as np
import pytest

from fusion.simulate.layout import draw_board
from fusion.simulate.materials import palette


@pytest.fixture(scope="session")
def drawn():
    """A function from a seed to a 600 × 800 photo of a board."""

    def draw(seed):
        rng = np.random.default_rng(seed)
        colours, _ = palette(rng, np.array([500.0]))
        materials = draw_board(rng, (150, 200), np.array([200.0, 150.0]), decoys=False)
        return colours.clip(0, 255).astype(np.uint8)[materials]

    return draw


@pytest.fixture(scope="session")
def scan():
    """A second camera: a function from a photo to its float picture and the true homography."""

    def take(photo, zoom=(0.3, 0.3), degrees=2.0, shift=(0.03, -0.02), shape=None):
        size = np.array(photo.shape[1::-1])
        linear = np.diag(zoom) @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
        extent = np.array(shape[::-1]) if shape else (np.abs(linear) @ size).astype(int)
        truth = np.eye(3)
        truth[:2] = np.column_stack([linear, extent * (0.5 + np.array(shift)) - linear @ size / 2])

        light = cv2.GaussianBlur((photo.astype("f4") / 255) ** 2, (0, 0), 0.5 / np.abs(zoom).max())
        seen = cv2.warpPerspective(light, truth, extent.tolist(), borderValue=(0.033,) * 3)
        return seen + np.random.default_rng(0).normal(0, 0.004, seen.shape).astype("f4"), truth

    return take
