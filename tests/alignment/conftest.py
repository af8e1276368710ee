import json

import cv2
import numpy as np
import pytest

import fusion
from fusion.simulate.dataset import write_dataset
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


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    """The folder of three boards, seen through a lens on an uneven belt."""
    folder = tmp_path_factory.mktemp("rig")
    write_dataset(folder, 3, 0, (128, 160), 16, photo_size=(430, 540), wander=4, lens=0.05)
    return folder


@pytest.fixture(scope="session")
def off(rig):
    """A function from a board and a map of points to its mean error, in the middle of the photo."""

    def error(board, map_points):
        truth = json.loads((rig / "points.json").read_text())[board]
        points, expected = (np.reshape(truth[key], (9, 9, 2))[2:7, 2:7] for key in truth)
        return np.linalg.norm(
            map_points(points.reshape(-1, 2)) - expected.reshape(-1, 2), axis=1
        ).mean()

    return error


@pytest.fixture(scope="session")
def bent(rig, tmp_path_factory):
    """The rig's first pair, its alignment, and the folder that this was saved in."""
    files, out = (rig / "rgb/board01.jpg", rig / "hsi/board01.hdr"), tmp_path_factory.mktemp("bent")
    return files, fusion.align(*files, out), out
