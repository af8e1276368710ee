import cv2
import numpy as np
import pytest

from fusion.alignment.manual import from_matrix, from_points
from registry import FusionError

TRUTH = np.array([[-0.3, 0.02, 400], [0.01, 0.28, -7], [1e-5, 2e-5, 1]])
SPOTS = np.array([[50.0, 40], [900, 60], [880, 700], [70, 650], [300, 300], [600, 200]])
SEEN = cv2.perspectiveTransform(SPOTS[None], TRUTH)[0]


@pytest.mark.parametrize("count", [3, 4, 6])
def test_points_are_mapped_onto_their_partners(count):
    fitted = from_points(SPOTS[:count].tolist(), SEEN[:count].tolist()).homography
    assert cv2.perspectiveTransform(SPOTS[None, :count], fitted)[0] == pytest.approx(
        SEEN[:count], abs=1e-3
    )


@pytest.mark.parametrize(
    ("moving", "frame", "cause"),
    [
        (SPOTS[:2], SEEN[:2], "three or more"),
        (SPOTS, SEEN[:5], "6 points in one picture and 5"),
        ([[0, 0], [1, 1], [2, 2], [3, 3]], SEEN[:4], "one line"),
        (SPOTS[[0, 1, 2, 2]], SEEN[:4], "twice"),
        (SPOTS[:4], SEEN[[1, 0, 2, 3]], "same order"),
        (SPOTS, SEEN + np.eye(6)[4, :, None] * 20, "pair 5"),
        ([[1, 2], [3], [4, 5]], SEEN[:3], "only numbers"),
    ],
)
def test_unsound_points_are_refused(moving, frame, cause):
    with pytest.raises(FusionError, match=cause):
        from_points(moving, frame)


def test_a_matrix_is_taken_at_any_scale_or_as_two_rows():
    assert from_matrix(-5 * TRUTH).homography == pytest.approx(TRUTH)
    assert from_matrix(TRUTH[:2]).homography[2].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "matrix", [np.zeros((3, 3)), np.ones((3, 3)), np.eye(4), np.full((3, 3), np.nan), "eye", None]
)
def test_an_unsound_matrix_is_refused(matrix):
    with pytest.raises(FusionError, match="The matrix"):
        from_matrix(matrix)
