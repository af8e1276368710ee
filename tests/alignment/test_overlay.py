import numpy as np
import pytest

from fusion.alignment.geometry import translation
from fusion.alignment.overlay import overlay
from fusion.alignment.picture import display
from fusion.alignment.result import Alignment
from fusion.io.raster import array_raster


def test_misaligned_edges_show_in_colour(drawn, scan):
    picture, truth = scan(drawn(1))

    def colourfulness(homography):
        drawing = overlay(
            array_raster(drawn(1)), array_raster(picture), Alignment(homography, True, 1)
        )
        edges = drawing[:, drawing.shape[1] // 2 :].astype(int)
        return np.abs(edges[..., 0] - edges[..., 1]).mean()

    assert colourfulness(translation(2, 2) @ truth) > 2 * colourfulness(truth)


@pytest.mark.parametrize("order", [1, -1])
def test_a_cube_is_shown_in_true_colour(order):
    wavelengths = np.linspace(400, 1000, 61)[::order]
    stripes = [np.abs(wavelengths - peak) < 35 for peak in (640, 545, 465)]
    shown = display(array_raster(np.array([stripes], "f4"), wavelengths.tolist()))
    np.testing.assert_array_equal(shown[0], 255 * np.eye(3))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 50, 2), (40, 1, 4), (9, 7, 5), (9, 7, 200)])
def test_any_raster_can_be_shown(shape):
    raster = array_raster(np.random.default_rng(0).random(shape, "f4"))
    assert display(raster).shape == (*shape[:2], 3)
    assert overlay(raster, raster, Alignment(np.eye(3), False, 0)).dtype == np.uint8
