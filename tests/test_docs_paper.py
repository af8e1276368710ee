"""Follow docs/start-paper.md on a tiny made-up scene with Houston's files and classes."""

from pathlib import Path

import numpy as np
import pandas
import pytest
import tifffile
from PIL import Image

from tests.test_docs import follow  # noqa: F401

BRIEFLY = [
    "seed=0",
    "train.steps=2",
    "train.batch=2",
    "train.crop=16",
    "train.precision=32",
    "model.widths=[8,8]",
    "model.encoders.hsi=spectral_1x1",
    "model.encoders.lidar=spectral_1x1",
]


@pytest.fixture
def workspace(tmp_path):
    folder, random = tmp_path / "houston", np.random.default_rng(0)
    folder.mkdir()
    fields = np.zeros((13, 15), np.uint8)
    fields[1::2] = np.arange(1, 16)
    labels = fields.repeat(2, 0).repeat(2, 1)
    cube = random.random((16, 24))[labels] + random.normal(0, 0.05, (*labels.shape, 24))
    tifffile.imwrite(folder / "hsi.tif", cube.astype(np.float32), planarconfig="contig")
    tifffile.imwrite(folder / "lidar.tif", cube[..., 0].astype(np.float32))
    is_training = np.arange(len(labels))[:, None] < 17
    Image.fromarray(labels * is_training).save(folder / "train.png")
    Image.fromarray(labels * ~is_training).save(folder / "test.png")
    return tmp_path


def test_from_an_idea_to_the_table(follow):  # noqa: F811
    follow("start-paper.md", BRIEFLY)

    assert pandas.read_csv("runs/balanced/history.csv").loss_balance.iloc[-1] > 0
    assert "share, lidar" in Path("runs/balanced/report.html").read_text("utf-8")
    assert "cross-validation mIoU" in Path("balance/report.html").read_text("utf-8")
    table = Path("paper/houston.tex").read_text("utf-8").splitlines()
    assert table[2].count("&") == 9 and table[2].endswith(r"spectralformer & balanced \\")
    assert table[4].startswith(r"healthy\_grass & ") and "overlap test pixels" in table[-1]
