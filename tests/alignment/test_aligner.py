import json

import cv2
import numpy as np
import pytest

from fusion.alignment.aligner import find_alignment
from fusion.alignment.geometry import translation
from fusion.io.raster import Raster, array_raster, open_raster
from fusion.simulate.dataset import write_dataset

RIM = np.array([[[90.0, 70], [710, 70], [710, 530], [90, 530]]])


def aligned(photo, picture, guess=None):
    return find_alignment(array_raster(photo), array_raster(picture), guess)


def error(alignment, truth, points=RIM):
    assert alignment.ok, alignment.reason
    found, expected = (cv2.perspectiveTransform(points, h) for h in (alignment.homography, truth))
    return np.linalg.norm(found - expected, axis=2).max()


@pytest.mark.parametrize(
    "camera",
    [
        {},
        {"zoom": (0.1, 0.1)},
        {"zoom": (0.2, 0.42), "degrees": 25},
        {"degrees": 90},
        {"degrees": 180},
        {"degrees": 133},
        {"zoom": (-0.3, 0.3)},
        {"zoom": (0.3, -0.33), "degrees": 270},
        {"shift": (0.33, 0.2)},
        {"shape": (500, 640)},
        {"zoom": (0.5, 0.5), "shape": (150, 200)},
    ],
    ids=str,
)
def test_any_camera_is_aligned_without_hints(drawn, scan, camera):
    picture, truth = scan(drawn(1), **camera)
    assert error(aligned(drawn(1), picture), truth) < 0.5


def test_the_moving_picture_may_be_the_coarser(drawn, scan):
    picture, truth = scan(drawn(1), zoom=(0.5, 0.5))
    points = cv2.perspectiveTransform(RIM, truth)
    assert error(aligned(picture, drawn(1)), np.linalg.inv(truth), points) < 0.6


def test_inverted_grey_under_uneven_light(drawn, scan):
    picture, truth = scan(drawn(2), degrees=40)
    infrared = (1 - picture.mean(2)) * np.linspace(0.25, 1, picture.shape[1], dtype="f4")
    assert error(aligned(drawn(2), infrared), truth) < 0.5


def test_invalid_values_raw_counts_and_a_dead_band_do_no_harm(drawn, scan):
    picture, truth = scan(drawn(2))
    cube = 900 + 3000 * np.repeat(picture, 10, axis=2)
    cube[:, 50], cube[60:90, 100:140], cube[..., 11] = np.nan, np.inf, np.nan
    assert error(aligned(drawn(2), cube), truth) < 0.5


def test_the_board_is_aligned_and_not_a_tall_part(drawn, scan):
    photo = drawn(3)
    leaning = photo.copy()
    leaning[110:400, 112:362] = photo[100:390, 106:356]
    picture, truth = scan(leaning)
    assert error(aligned(photo, picture), truth) < 0.4


@pytest.mark.parametrize("guess", [None, translation(80, 0)], ids=["search", "one chip off"])
def test_rows_of_identical_chips_are_not_one_chip_off(drawn, scan, guess):
    photo = drawn(4)
    photo[130:490, 120:680] = np.tile(photo[200:290, 300:380], (4, 7, 1))
    picture, truth = scan(photo, shift=(0.2, 0))
    assert error(aligned(photo, picture, None if guess is None else truth @ guess), truth) < 0.5


def test_a_nearly_symmetric_board_is_not_flipped(drawn, scan):
    photo = drawn(5)
    photo[:, 480:] = photo[:, 319::-1]
    for zoom in ((0.3, 0.3), (-0.3, 0.3)):
        picture, truth = scan(photo, zoom=zoom, degrees=35, shape=(420, 460))
        assert error(aligned(photo, picture), truth) < 0.5


def test_a_perfectly_symmetric_board_needs_a_guess(drawn, scan):
    photo = drawn(5)
    photo[:, 400:] = photo[:, 399::-1]
    picture, truth = scan(photo)
    alone = aligned(photo, picture)
    assert not alone.ok
    assert "equally well" in alone.reason
    assert error(aligned(photo, picture, truth), truth) < 0.5


@pytest.mark.parametrize("guess", [translation(12, -9), translation(5000, 0), np.zeros((3, 3))])
def test_a_guess_is_refined_or_abandoned(drawn, scan, guess):
    picture, truth = scan(drawn(1))
    assert error(aligned(drawn(1), picture, truth @ guess), truth) < 0.5


def test_another_board_is_refused_even_with_the_rigs_matrix(drawn, scan):
    picture, truth = scan(drawn(7))
    alignment = aligned(drawn(6), picture, truth)
    assert not alignment.ok
    assert "different boards" in alignment.reason
    assert np.isfinite(np.linalg.inv(alignment.homography)).all()


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (np.zeros((90, 120, 3), np.uint8), "blank"),
        (np.full((90, 120, 8), 0.3, "f4"), "blank"),
        (np.full((90, 120, 8), np.nan, "f4"), "blank"),
        (np.random.default_rng(0).random((90, 120, 8), "f4"), ""),
        (np.repeat(np.arange(120, dtype="f4")[None] // 60, 90, 0), ""),
        (np.ones((1, 500, 8), "f4"), "too small"),
    ],
    ids=["black", "flat", "invalid", "noise", "one edge", "one line"],
)
def test_a_picture_with_nothing_to_match_is_refused(drawn, picture, cause):
    for alignment in (aligned(drawn(1), picture), aligned(picture, drawn(1))):
        assert not alignment.ok
        assert alignment.reason
        assert cause in alignment.reason


def test_the_result_does_not_depend_on_threads(drawn, scan):
    picture, _ = scan(drawn(1), zoom=(0.5, 0.5), shape=(150, 200))
    before, results = cv2.getNumThreads(), []
    for threads in (1, 4):
        cv2.setNumThreads(threads)
        results.append(aligned(drawn(1), picture).as_json())
    cv2.setNumThreads(before)
    assert results[0] == results[1]


def test_simulated_files_align_from_a_few_bands(tmp_path, monkeypatch):
    write_dataset(tmp_path, 3, size=(48, 64))
    read, asked = Raster.read, set()

    def counting(raster, rows, bands):
        asked.update(bands)
        return read(raster, rows, bands)

    monkeypatch.setattr(Raster, "read", counting)
    for name, truth in json.loads((tmp_path / "homographies.json").read_text()).items():
        files = tmp_path / f"rgb/{name}.jpg", tmp_path / f"hsi/{name}.hdr"
        assert error(find_alignment(*map(open_raster, files)), np.array(truth), RIM / 4) < 0.3
    assert len(asked) <= 12


# Board 1's reference follows its heat sink and lies about 2 px from the board's plane.
@pytest.mark.parametrize(("board", "limit"), [("1", 2.0), ("47", 1.0)])
def test_real_pairs(real_data, board, limit):
    folder = real_data / "pcb_vision_figures"
    reference = json.loads((folder / "photo_to_hsi_homographies.json").read_text())[board]
    files = folder / f"photos/{board}.png", folder / f"hsi_true_colour/{board}.png"
    alignment = find_alignment(*map(open_raster, files))

    labelled = np.argwhere(cv2.imread(str(folder / f"labels/{board}.png"), 0))[None, :, ::-1] * 1.0
    moved = cv2.perspectiveTransform(labelled, alignment.homography @ np.linalg.inv(reference))
    assert alignment.ok
    assert np.linalg.norm(moved - labelled, axis=2).mean() < limit
