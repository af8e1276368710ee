import json

import numpy as np
import pytest
from PIL import Image

from fusion.simulate.dataset import write_dataset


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
