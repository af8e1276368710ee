import cv2
import numpy as np
import pytest
from scipy import ndimage

from fusion.alignment.geometry import edge_to_edge, translation
from fusion.alignment.labels import warp_labels
from fusion.alignment.transform import Transform
from fusion.alignment.warp import Warp
from fusion.io.raster import array_raster

ALL = slice(None), slice(None)
TILTED = np.array([[0.31, 0.05, -8], [-0.04, 0.29, 20], [2e-5, -1e-5, 1]])


def warp_of(values, homography, shape, scale=1):
    return Warp(array_raster(values), Transform.of(homography), shape, scale)


@pytest.mark.parametrize("bands", [1, 3, 130])
def test_an_identity_is_exact_and_spreads_no_nan(bands):
    values = np.random.default_rng(0).random((20, 300, bands), "f4")
    values[3, 4] = np.nan
    warped, seen = warp_of(values, np.eye(3), (20, 300)).read(*ALL)
    np.testing.assert_array_equal(warped, values)
    assert seen.all()


def test_a_registered_photo_at_its_own_scale_is_unchanged(drawn):
    homography = edge_to_edge((600, 800), (150, 200))
    warped, seen = warp_of(drawn(0), homography, (150, 200), 4).read(*ALL)
    assert warped.dtype == np.uint8
    np.testing.assert_array_equal(warped, drawn(0))
    assert seen.all()


@pytest.mark.parametrize(("bands", "scale"), [(1, 1), (3, 2), (7, 4), (129, 1)])
def test_each_value_comes_from_where_the_homography_says(bands, scale):
    y, x = np.indices((200, 240), "f4")
    ramps = np.dstack([x + band % 3 * y for band in range(bands)])
    warped, seen = warp_of(ramps, TILTED, (90, 80), scale).read(*ALL)

    fine = (np.indices(warped.shape[:2])[::-1].transpose(1, 2, 0) + 0.5) / scale - 0.5
    x, y = cv2.perspectiveTransform(fine, np.linalg.inv(TILTED)).transpose(2, 0, 1)
    expected = np.dstack([x + band % 3 * y for band in range(bands)])
    inner = (x > 6) & (x < 233) & (y > 6) & (y < 193)
    np.testing.assert_allclose(warped[inner], expected[inner], atol=0.06)

    within = (np.abs(x - 119.5) <= 120) & (np.abs(y - 99.5) <= 100)
    np.testing.assert_array_equal(seen, within.reshape(90, scale, 80, scale).all((1, 3)))
    assert not warped[~np.kron(seen, np.ones((scale, scale), bool))].any()


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_any_window_gives_the_same_values(drawn, dtype):
    warp = warp_of(drawn(0).astype(dtype), TILTED, (200, 260), 2)
    whole, whole_seen = warp.read(*ALL)
    rng = np.random.default_rng(0)
    for _ in range(15):
        (top, bottom), (left, right) = (sorted(rng.choice(n, 2, replace=False)) for n in (201, 261))
        part, seen = warp.read(slice(top, bottom), slice(left, right))
        np.testing.assert_array_equal(part, whole[2 * top : 2 * bottom, 2 * left : 2 * right])
        np.testing.assert_array_equal(seen, whole_seen[top:bottom, left:right])


def test_fine_stripes_turn_grey_instead_of_aliasing():
    stripes = np.tile(np.array([0, 255], np.uint8), (300, 150))
    warped, _ = warp_of(stripes, edge_to_edge((300, 300), (97, 97)), (97, 97)).read(*ALL)
    assert np.abs(warped.astype(int) - 128).max() <= 3


@pytest.mark.parametrize("dtype", ["u1", "i8"])
def test_labels_keep_their_classes(dtype):
    labels = np.random.default_rng(0).choice([0, 3, 200], (200, 240)).astype(dtype)
    warped = warp_labels(labels, Transform.of(TILTED), (90, 80), fill=255)

    grid = np.indices((90, 80))[::-1].transpose(1, 2, 0) * 1.0
    places = cv2.perspectiveTransform(grid, np.linalg.inv(TILTED)).transpose(2, 0, 1)[::-1]
    expected = ndimage.map_coordinates(labels, places, order=0, mode="grid-constant", cval=255)
    assert warped.dtype == labels.dtype
    assert (warped == expected).mean() > 0.999


def test_scans_longer_than_opencv_allows_and_sources_out_of_sight():
    long = np.random.default_rng(0).integers(0, 4, (40_000, 3), np.uint8)
    np.testing.assert_array_equal(warp_labels(long, Transform.of(np.eye(3)), long.shape, 255), long)
    warped, seen = warp_of(long, translation(900, 0), (30, 30)).read(*ALL)
    assert not seen.any()
    assert not warped.any()


@pytest.mark.parametrize(
    "matrix",
    [
        [[0.006, 0, 3], [0, 0.25, 2], [0, 0, 1]],
        [[0.2, 0.195, 0], [0.195, 0.2, 0], [0, 0, 1]],
        [[0.3, 0, 0], [0, 0.3, 0], [0.01, 0.01, 1]],
    ],
    ids=["squeezed", "nearly a line", "a horizon in the frame"],
)
def test_a_nearly_degenerate_matrix_reads_the_source_only_a_few_times(matrix, monkeypatch):
    sizes, blur = [], cv2.GaussianBlur
    monkeypatch.setattr(
        cv2, "GaussianBlur", lambda crop, *a, **k: sizes.append(crop.size) or blur(crop, *a, **k)
    )
    source = np.full((900, 1200), 99, np.uint8)
    warped, seen = warp_of(source, np.array(matrix), (400, 400)).read(*ALL)
    assert seen.any() and (warped[..., 0] == 99 * seen).all()
    assert sum(sizes) < 3 * source.size


def test_a_tile_that_draws_on_too_much_is_split_and_gives_the_same(monkeypatch):
    values = cv2.GaussianBlur(np.random.default_rng(0).random((200, 240, 2), "f4"), (0, 0), 2)
    expected, valid = warp_of(values, TILTED, (90, 80)).read(*ALL)
    monkeypatch.setattr("fusion.alignment.warp._CROP_VALUES", 9000)
    warped, seen = warp_of(values, TILTED, (90, 80)).read(*ALL)
    assert (seen == valid).all() and warped == pytest.approx(expected, abs=1e-3)
