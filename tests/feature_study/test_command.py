import csv
import json

import h5py
import numpy as np
import pytest

import fusion
from fusion.feature_study import importance
from registry import FusionError

PLUGIN = """
from registry import Feature, register_feature

@register_feature("=<b>")
class Reddest(Feature):
    kind, names = "colour", ["red"]

    def __call__(self, windows):
        return windows.rgb[..., :1].max(1)
"""


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr(importance, "TREES", 5)


def test_the_table_importances_and_report(tiny_store, tmp_path, command):
    status, out, err = command(
        "features", tiny_store.path, "--out", tmp_path, "--windows", 160, "--json",
        "--size", 5, "--size", 10, "--size", 100,
    )  # fmt: skip
    summary = json.loads(out)
    assert status == 0
    assert "100 px are left out" in err
    assert summary["columns"] == 1200 + 16 + 20
    assert summary["sizes"][0]["skill"]["all"]["pixel_auc"] > 0.7
    assert "simulated" in (tmp_path / "report.html").read_text()

    with (tmp_path / "importance.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["size"] == "5"]
    assert sum(float(row["gini"]) for row in rows) == pytest.approx(1)

    with h5py.File(tmp_path / "features.h5") as file:
        table, names = file["10"], [*file["columns"].asstr()]
        boards = table["board"].asstr()[:]
        assert {*boards[~table["held_out"][:]]} == {*tiny_store.split()["train"]}
        board, top, left = boards[7], table["top"][7], table["left"][7]
        window = tiny_store.scene(board, ["rgb"]).read(slice(top, top + 10), slice(left, left + 10))
        green = window.values["rgb"][..., 1].mean() / 255
        assert table["values"][7, names.index("rgb.rgb_2_mean")] == pytest.approx(green, abs=1e-5)
        labels = tiny_store.labels(board)[top : top + 10, left : left + 10]
        assert table["label"][7] == np.rint(10 * (labels > 0).mean())


def test_a_plug_in_is_ranked_and_nothing_is_overwritten(tiny_store, tmp_path, scratch_registry):
    (tmp_path / "mine.py").write_text(PLUGIN)
    out = tmp_path / "out"
    options = {"sizes": [5], "families": ["=<b>", "lbp"], "plugins": [tmp_path / "mine.py"]}

    summary = fusion.features(tiny_store, out, **options)

    assert "=<b>_red" in summary.sizes[0].best_few
    assert "=<b>" not in (out / "report.html").read_text()
    assert "'=<b>_red" in (out / "importance.csv").read_text()
    with pytest.raises(FusionError, match="--overwrite"):
        fusion.features(tiny_store, out, **options)
    assert fusion.features(tiny_store, out, overwrite=True, **options) == summary


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"families": ["labb"]}, "Did you mean 'lab'"),
        ({"classes": ["resistor"]}, "No class"),
        ({"sizes": [0]}, "1 to 128"),
        ({"sizes": [100]}, "smaller"),
    ],
)
def test_bad_options_leave_nothing(tiny_store, tmp_path, options, complaint):
    with pytest.raises(FusionError, match=complaint):
        fusion.features(tiny_store, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
