import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import fusion
from fusion.simulate.dataset import write_dataset
from fusion.store.files import open_scene
from registry import FusionError, load_plugin, register_aligner
from registry.testing import check_aligner

PAGE = Path(__file__).parents[2] / "docs/alignment.md"

pytestmark = pytest.mark.usefixtures("scratch_registry")


def answering(answer):
    class Fixed:
        def __call__(self, moving, frame):
            return answer

    return Fixed


def test_the_documented_aligner_works_everywhere(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_aligner.py").write_text(
        re.search(r"```python\n(# my_aligner.*?)```", PAGE.read_text(), re.S)[1]
    )
    source = write_dataset("data", 1, size=(96, 128), bands=16)
    files = {"rgb": "data/rgb/board01.jpg", "hsi": "data/hsi/board01.hdr"}
    truth = np.array(json.loads(Path("data/homographies.json").read_text())["board01"])

    words = "--aligner", "sift", "--plugin", "my_aligner.py"
    assert command("align", *files.values(), "--out", "pair", *words)[0] == 0
    found = json.loads(Path("pair/alignment.json").read_text())["homography"]
    assert np.array(found) == pytest.approx(truth, abs=0.3)
    load_plugin("my_aligner.py")
    check_aligner("sift")

    source.write_text(source.read_text() + "aligner: {name: sift, keypoints: 900}\n")
    store = fusion.Store(fusion.prepare(source, "x.h5").path)
    assert store.homography("board01", "rgb") == pytest.approx(truth, abs=0.3)

    source.write_text(source.read_text().replace("900", "2"))
    with pytest.raises(FusionError, match="aligner 'sift'"):
        fusion.prepare(source, "x.h5")
    assert open_scene(files, store.preparation).transforms["rgb"].homography == pytest.approx(
        truth, abs=0.3
    )


def test_a_plug_ins_answer_is_refined_and_checked(drawn, scan):
    picture, truth = scan(drawn(1))
    register_aligner("rough")(answering(torch.tensor(truth + np.eye(3)[::-1] * [0, 0, 3])[None]))
    register_aligner("lost")(answering(np.full((3, 3), np.nan)))
    assert fusion.align(drawn(1), picture, aligner="rough").homography == pytest.approx(
        truth, abs=0.3
    )
    assert not fusion.align(drawn(2), picture, aligner="rough").ok
    assert not fusion.align(drawn(1), picture, aligner="lost").ok


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (np.array([[1, 0, -12], [0, 1, -6], [0, 0, 1]]), "from the first picture to the second"),
        (np.array([[1, 0, 6], [0, 1, 12]]), r"as \(x, y\)"),
        ({"matrix": 1}, "3 × 3 matrix"),
        (None, "finds nothing"),
    ],
)
def test_the_conformance_check_names_what_is_wrong(answer, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_aligner(answering(answer))
