import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.interpolate import BSpline

import fusion
from fusion.alignment.distortion import Distortion, Lens, Offsets
from fusion.alignment.rig import pooled_lens
from fusion.alignment.transform import Transform
from fusion.io.boxes import Boxes
from fusion.store.files import open_scene
from fusion.store.pairing import read_alignment
from registry import FusionError

GRID = np.mgrid[100:701:50, 80:521:40].reshape(2, -1).T * 1.0


def test_offsets_are_a_cubic_b_spline():
    values = np.random.default_rng(0).normal(size=(9, 1, 2))
    lines = np.linspace(10, 130, 50)
    found = Offsets((0, 10), (1, 20), values).at(np.column_stack([0 * lines, lines]))
    assert found == pytest.approx(BSpline(10 + 20 * np.arange(-3, 10), values[:, 0], 3)(lines))


@pytest.mark.parametrize("seed", range(5))
def test_any_model_maps_points_there_and_back(seed):
    rng = np.random.default_rng(seed)
    model = Distortion(
        np.diag([0.3, 0.3, 1]) + rng.normal(size=(3, 3)) * [[0.02, 0.02, 9]] * [[1], [1], [1e-3]],
        Lens.of((600, 800), rng.normal(size=4) * [0.06, 0.01, 0.004, 0.004]),
        Offsets((0, 0), (1, 20), rng.normal(0, 2, (12, 1, 2))),
        Offsets((0, 0), (60, 60), rng.normal(0, 2, (6, 7, 2))),
    )
    assert model.to_moving(model.to_frame(GRID)) == pytest.approx(GRID, abs=0.01)


def test_transforms_chain_in_order_and_carry_boxes():
    lines = Offsets((0, 0), (1, 50), np.full((4, 1, 2), [0.0, 3]))
    chain = Transform.of(np.eye(3), Distortion(np.eye(3), lines=lines)).then(
        Transform.of(np.diag([2.0, 2, 1]))
    )
    assert chain.forward(GRID) == pytest.approx(2 * (GRID - [0, 3]))
    assert chain.inverse.forward(2 * (GRID - [0, 3])) == pytest.approx(GRID)
    moved = Boxes.from_rows([[10.5, 20.5, 30.5, 40.5, 0]]).moved(chain.forward)
    assert moved.corners[0] == pytest.approx([20.5, 34.5, 60.5, 74.5])


@pytest.mark.parametrize(
    ("found", "pooled"),
    [((0.04, 0.05, 0.06), 0.05), ((0.05, -0.03, 0.04), None), ((0.001, 0.001, 0.0011), None)],
    ids=["agreed", "scattered", "too weak"],
)
def test_a_rig_keeps_a_lens_only_if_its_boards_agree_on_one(found, pooled):
    lens = pooled_lens([(Lens.of((600, 800), (k, 0, 0, 0)), np.eye(4)) for k in found])
    assert (lens and round(lens.coefficients[0], 6)) == pooled


def test_a_lens_and_an_uneven_belt_are_followed(bent, off):
    _, alignment, _ = bent
    assert alignment.ok and alignment.distortion.terms == ("lens", "lines")
    planar = off(
        "board01", lambda spots: cv2.perspectiveTransform(spots[None], alignment.homography)[0]
    )
    assert off("board01", alignment.map_points) < 0.25 < planar < 2


@pytest.mark.parametrize(
    ("terms", "shift"),
    [
        (None, lambda x, y: (0 * x, 0 * y)),
        (("lines",), lambda x, y: (2 * np.sin(y / 20), 0 * y)),
        (("field",), lambda x, y: (0 * x, 2 * np.sin(x / 30))),
    ],
    ids=["flat", "a belt that sways", "a bent board"],
)
def test_only_the_terms_that_are_called_for_are_kept(drawn, scan, terms, shift):
    picture, truth = scan(drawn(1))
    y, x = np.indices(picture.shape[:2], "f4")
    across, down = shift(x, y)
    moved = cv2.remap(picture, x + across, y + down, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
    alignment = fusion.align(drawn(1), moved)

    found = alignment.map_points(GRID)
    left = found + np.column_stack(shift(*found.T)) - cv2.perspectiveTransform(GRID[None], truth)[0]
    assert alignment.ok and np.linalg.norm(left, axis=1).mean() < 0.3
    assert (alignment.distortion and alignment.distortion.terms) == terms


def test_pictures_follow_the_whole_model(bent):
    (photo, _), alignment, _ = bent
    ramps = np.indices(Image.open(photo).size[::-1], "f4")[::-1].transpose(1, 2, 0)
    warped, seen = fusion.warp(ramps, alignment, (128, 160))
    pixels = np.argwhere(cv2.erode(seen.view("u1"), np.ones((5, 5)), borderValue=0))
    assert alignment.map_points(warped[*pixels.T]) == pytest.approx(pixels[:, ::-1], abs=0.06)


def test_the_whole_model_is_saved(bent):
    _, alignment, out = bent
    assert (
        read_alignment(out / "alignment.json").map_points(GRID) == alignment.map_points(GRID)
    ).all()


@pytest.mark.parametrize(
    "damage",
    [
        {"matrix": [[0] * 3] * 3},
        {"lens": {"centre": [1, 1], "radius": 0, "coefficients": [0] * 4}},
        {"lines": {"origin": [0, 0], "spacing": [1, 1], "values": [[[0, 0]]] * 3 + [[]]}},
    ],
)
def test_a_damaged_model_is_refused(bent, tmp_path, damage):
    saved = bent[1].as_json()
    (tmp_path / "a.json").write_text(
        json.dumps(saved | {"distortion": saved["distortion"] | damage})
    )
    with pytest.raises(FusionError, match=r"a\.json"):
        read_alignment(tmp_path / "a.json")


@pytest.fixture(scope="module")
def store(rig, tmp_path_factory):
    folder = shutil.copytree(rig, tmp_path_factory.mktemp("store") / "rig")
    text = (folder / "dataset.yaml").read_text()
    text = text.replace("labels/{id}.png", "{rgb: 'photo_labels/{id}.png'}")
    (folder / "dataset.yaml").write_text(text + "rig: true\n")
    return fusion.Store(fusion.prepare(folder, folder / "boards.h5").path)


def test_a_rig_learns_one_lens_for_all_its_boards(store, off):
    lens = store.preparation.modalities["rgb"].lens
    assert lens.coefficients[0] == pytest.approx(0.05, abs=0.01)
    for board in store.boards:
        alignment = store.alignment(board, "rgb")
        assert alignment.distortion.lens.coefficients.tolist() == [*lens.coefficients]
        assert off(board, alignment.map_points) < 0.25


def test_labels_and_new_files_follow_the_whole_model(store, rig):
    expected = np.asarray(Image.open(rig / "labels/board02.png"))
    assert (store.labels("board02") == expected)[expected > 0].mean() > 0.96

    files = {"rgb": rig / "rgb/board02.jpg", "hsi": rig / "hsi/board02.hdr"}
    window = slice(30, 100), slice(20, 150)
    fresh = open_scene(files, store.preparation).read(*window)
    stored = store.scene("board02", ["rgb"]).read(*window)
    np.testing.assert_array_equal(fresh.values["rgb"], stored.values["rgb"])
