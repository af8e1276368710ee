import cv2
import numpy as np
import pytest

from fusion.alignment.geometry import affine, resizing, rotation
from fusion.alignment.labels import warp_labels
from fusion.alignment.transform import Transform

TURNED = affine(rotation(25)[:2, :2] / 3.6, np.array([200, 150]), np.array([60, 60]))


def moved(labels, homography, shape=(120, 120)):
    return warp_labels(labels, Transform.of(homography), shape, 255)


@pytest.mark.parametrize("homography", [resizing(1 / 4, 1 / 3), TURNED])
def test_every_click_reaches_a_coarser_grid(homography):
    random = np.random.default_rng(0)
    y, x = (np.mgrid[30:270:15, 50:350:15] + random.integers(0, 5, (2, 16, 20))).reshape(2, -1)
    labels = np.full((300, 400), 255, np.uint8)
    labels[y, x] = random.integers(0, 4, 320)

    warped = moved(labels, homography)
    points = np.column_stack([x, y])[None].astype(float)
    column, row = cv2.perspectiveTransform(points, homography)[0].round().astype(int).T
    assert np.count_nonzero(warped != 255) == 320
    np.testing.assert_array_equal(warped[row, column], labels[y, x])


def test_a_line_stays_unbroken_and_a_region_does_not_grow():
    labels = np.full((80, 160), 255, np.uint8)
    labels[7:41, 7:41] = 1
    labels[20, 41:] = 2
    warped = moved(labels, resizing(1 / 8, 1 / 8), (10, 20))
    assert np.argwhere(warped == 1).tolist() == [[r, c] for r in range(1, 5) for c in range(1, 5)]
    assert (warped[2, 7:] == 2).all()


def test_clicks_that_disagree_in_one_pixel_leave_it_unlabelled():
    labels = np.full((8, 16), 255, np.uint8)
    labels[0, [0, 2, 8, 10, 15]] = 1, 2, 1, 2, 2
    assert moved(labels, resizing(1 / 8, 1 / 8), (1, 2)).tolist() == [[255, 2]]
