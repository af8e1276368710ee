import json

import numpy as np
import pytest
from PIL import Image

import fusion
from fusion.simulate.dataset import write_dataset
from fusion.store.files import open_scene
from registry import FusionError


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("pairs"), 2, size=(48, 64), bands=16).parent


def pair(folder, number):
    return folder / f"rgb/board0{number}.jpg", folder / f"hsi/board0{number}.hdr"


def test_align_writes_the_matrix_and_the_overlay(command, boards, tmp_path):
    assert command("align", *pair(boards, 1), "--out", tmp_path)[0] == 0
    result = json.loads((tmp_path / "alignment.json").read_text())
    truth = json.loads((boards / "homographies.json").read_text())["board01"]
    assert result["ok"]
    assert np.array(result["homography"]) == pytest.approx(np.array(truth), abs=0.2)
    assert Image.open(tmp_path / "overlay.png").mode == "RGB"


def test_a_failure_exits_with_1_and_says_why(command, boards, tmp_path):
    Image.new("RGB", (80, 60)).save(tmp_path / "dark.png")
    status, _, errors = command(
        "align", pair(boards, 1)[0], tmp_path / "dark.png", "--out", tmp_path
    )
    assert status == 1
    assert "dark.png is blank" in errors
    assert json.loads((tmp_path / "alignment.json").read_text())["ok"] is False


def test_another_result_is_replaced_only_on_request(command, boards, tmp_path):
    for _ in range(2):
        assert command("align", *pair(boards, 1), "--out", tmp_path)[0] == 0
    first = (tmp_path / "alignment.json").read_text()

    status, _, errors = command("align", *pair(boards, 2), "--out", tmp_path)
    assert status != 0
    assert "--overwrite" in errors
    assert (tmp_path / "alignment.json").read_text() == first

    assert command("align", *pair(boards, 2), "--out", tmp_path, "--overwrite")[0] == 0
    assert (tmp_path / "alignment.json").read_text() != first


def test_a_saved_alignment_is_refused_for_a_photo_of_another_size(boards, tmp_path):
    photo, cube = pair(boards, 1)
    fusion.align(photo, cube, tmp_path)
    preparation = fusion.Store(fusion.prepare(boards, tmp_path / "x.h5").path).preparation
    inputs = {"rgb": photo, "hsi": cube, "rgb.alignment": tmp_path / "alignment.json"}
    assert open_scene(inputs, preparation).shape == (48, 64)

    Image.open(photo).reduce(2).save(tmp_path / "half.png")
    with pytest.raises(FusionError, match="pixels wide"):
        open_scene(inputs | {"rgb": tmp_path / "half.png"}, preparation)


def test_a_failed_alignment_is_not_applied(boards):
    blank = np.zeros((60, 80, 3), np.uint8)
    with pytest.raises(FusionError, match="blank"):
        fusion.warp(blank, fusion.align(blank, pair(boards, 1)[1]), (48, 64))
