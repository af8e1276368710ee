import json

import cv2
import numpy as np
import pytest
from PIL import Image

from fusion.alignment import aligner
from fusion.simulate.dataset import write_dataset
from fusion.store.building.prepare import prepare
from fusion.store.files import open_scene
from fusion.store.reader import Store
from registry import FusionError

SPOTS = np.array([[[40.0, 40], [200, 40], [200, 150], [40, 150]]])


@pytest.fixture
def source(tmp_path):
    return write_dataset(tmp_path / "data", boards=3, size=(64, 80), bands=16)


@pytest.fixture
def guesses(monkeypatch):
    """The guess of every call to the aligner."""
    calls, find = [], aligner.find_alignment
    monkeypatch.setattr(
        aligner,
        "find_alignment",
        lambda *given, **named: calls.append(given[2]) or find(*given, **named),
    )
    return calls


def truth(source, board):
    return np.array(json.loads(source.with_name("homographies.json").read_text())[board])


def error(found, true):
    return np.abs(
        cv2.perspectiveTransform(SPOTS, found) - cv2.perspectiveTransform(SPOTS, true)
    ).max()


def add(source, text):
    source.write_text(source.read_text() + text + "\n")


def files(source, board):
    return {"rgb": source.parent / f"rgb/{board}.jpg", "hsi": source.parent / f"hsi/{board}.hdr"}


def spoil(source, board):
    photo = Image.open(files(source, board)["rgb"])
    photo.resize((2, 2)).resize(photo.size, Image.Resampling.BILINEAR).save(photo.filename)


def test_pairs_are_aligned_as_new_files_will_be(source, tmp_path, whole):
    store = Store(prepare(source, tmp_path / "x.h5").path)
    for board in store.boards:
        assert error(store.homography(board, "rgb"), truth(source, board)) < 1
        stored = whole(store.scene(board, ["rgb", "hsi"]))
        fresh = whole(open_scene(files(source, board), store.preparation))
        np.testing.assert_array_equal(fresh.valid, stored.valid)
        for name, values in stored.values.items():
            np.testing.assert_array_equal(fresh.values[name], values, strict=True)


def test_labels_drawn_on_the_photo_land_on_the_frame(source, tmp_path):
    source.write_text(
        source.read_text().replace("labels/{id}.png", "{rgb: 'photo_labels/{id}.png'}")
    )
    labels = Store(prepare(source, tmp_path / "x.h5").path).labels("board01")
    expected = np.asarray(Image.open(source.parent / "labels/board01.png"))
    assert (labels == expected)[expected > 0].mean() > 0.9


def test_a_failed_pair_stops_the_work_and_is_never_fused(source, tmp_path, guesses):
    spoil(source, "board02")
    with pytest.raises(FusionError, match=r"(?s)1 of 3 .*board02.*\.jpg.*--skip-unaligned.*points"):
        prepare(source, tmp_path / "x.h5")
    assert not (tmp_path / "x.h5").exists()
    page = (tmp_path / "x.alignment/index.html").read_text()
    assert page.index("<b>board02") < page.index("<b>board01")

    result = prepare(source, tmp_path / "x.h5", skip_unaligned=True)
    store = Store(result.path)
    assert len(guesses) == 3
    assert result.unaligned == ("board02",) and not store.aligned("board02")
    assert store.scene("board02", ["hsi"]).shape == (64, 80)
    assert store.scene("board02", ["rgb"], "rgb").shape[0] > 64
    with pytest.raises(FusionError, match="not aligned"):
        store.scene("board02", ["rgb", "hsi"])
    with pytest.raises(FusionError, match="could not be aligned"):
        open_scene(files(source, "board02"), store.preparation)


@pytest.mark.parametrize("way", ["points", "matrix", "file"])
def test_a_given_alignment_mends_a_failed_pair(source, tmp_path, guesses, way):
    spoil(source, "board02")
    prepare(source, tmp_path / "x.h5", skip_unaligned=True)
    true, saved = truth(source, "board02"), source.with_name("known.json")
    saved.write_text(json.dumps({"homography": true.tolist()}))
    given = {
        "points": {
            "points": SPOTS[0].tolist(),
            "frame_points": cv2.perspectiveTransform(SPOTS, true)[0].tolist(),
        },
        "matrix": {"matrix": true.tolist()},
        "file": {"matrix": saved.name},
    }
    add(source, f"alignments: {json.dumps({'board02': {'rgb': given[way]}})}")

    store = Store(prepare(source, tmp_path / "x.h5").path)
    assert error(store.homography("board02", "rgb"), true) < 1e-3
    scene = open_scene(files(source, "board02") | {"rgb.alignment": saved}, store.preparation)
    assert error(scene.transforms["rgb"].homography, true) < 1e-3
    assert sum(guess is None for guess in guesses) == 3
    assert len(list(tmp_path.glob("x.alignment/*.jpg"))) == 3


def test_new_labels_and_splits_do_not_align_again(source, tmp_path, guesses):
    first = prepare(source, tmp_path / "x.h5")
    Image.new("L", (80, 64)).save(source.parent / "labels/board01.png")
    source.write_text(source.read_text().partition("splits:")[0])
    assert prepare(source, tmp_path / "x.h5").fingerprint != first.fingerprint
    assert len(guesses) == 3


def test_a_rig_is_measured_once_and_travels(source, tmp_path, guesses):
    add(source, "rig: true")
    store = Store(prepare(source, tmp_path / "x.h5").path)
    open_scene(files(source, "board01"), store.preparation)
    assert guesses[0] is None and len(guesses) == 5
    assert all(error(guess, truth(source, "board01")) < 1 for guess in guesses[1:])
    assert error(store.homography("board03", "rgb"), truth(source, "board03")) < 1


def test_names_stay_text_on_the_page(folder):
    board = "<b>x&#%"
    folder.add(board)
    folder.store(alignments={board: {"rgb": {"matrix": [[0.5, 0, 0], [0, 0.5, 0]]}}})
    page = folder.out.with_name("boards.alignment") / "index.html"
    (overlay,) = page.parent.glob("_b_x_rgb.*.jpg")
    assert board not in page.read_text()
    assert "&lt;b&gt;x&amp;#%" in page.read_text() and overlay.name in page.read_text()
