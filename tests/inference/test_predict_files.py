"""What `predict` leaves on the disk: after a stop, beside a user's files, and for maps."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

import fusion
from fusion.inference.predictor import Predictor
from fusion.io.georeferencing import write_geotiff
from registry import FusionError, Georeference


@pytest.fixture(scope="module")
def predictor(trained):
    return fusion.load(trained("hsi"), probabilities=True)


@pytest.fixture
def cubes(tmp_path, cube):
    (tmp_path / "cubes").mkdir()
    for name, lines in (("a", 8), ("b", 9)):
        np.save(tmp_path / f"cubes/{name}.npy", cube[:lines, :12])
    return {"hsi": tmp_path / "cubes"}


def visible(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {p.relative_to(folder): p.read_bytes() for p in files if "/." not in p.as_posix()}


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_stop_before_any_file_appears_resumes(predictor, cubes, tmp_path, monkeypatch, overwrite):
    out, moves, answered = tmp_path / "out", [], []
    fusion.predict(predictor, cubes, out)
    expected, move, answer = visible(out), Path.replace, Predictor.answer

    def stopping(path, target):
        moves.append(Path(target))
        if len(moves) == stop:
            raise KeyboardInterrupt
        return move(path, target)

    monkeypatch.setattr(Path, "replace", stopping)
    monkeypatch.setattr(Predictor, "answer", lambda *both: answered.append(1) or answer(*both))
    for stop in range(1, len(expected) + 1):  # noqa: B007
        if not overwrite:
            shutil.rmtree(out)
        moves.clear()
        with pytest.raises(KeyboardInterrupt):
            fusion.predict(predictor, cubes, out, overwrite=overwrite)
        answered.clear()
        left = 2 - len(list(out.glob("*/prediction.json")))
        assert not fusion.predict(predictor, cubes, out, overwrite=overwrite).failed
        assert (visible(out), len(answered)) == (expected, left)


def test_a_users_file_is_never_lost(predictor, cubes, tmp_path):
    out = tmp_path / "out"
    fusion.predict(predictor, cubes, out)
    for name in ("a/labels.png", "a/labels_on_paper.png", "summary.csv"):
        (out / name).write_bytes(b"mine")
    with pytest.raises(FusionError, match=r"summary\.csv is in the way"):
        fusion.predict(predictor, cubes, out)
    fusion.predict(predictor, cubes, out, overwrite=True)
    assert list(visible(out).values()).count(b"mine") == 3


def test_a_blank_sample_fails_alone(trained, cubes, cube, command, tmp_path):
    np.save(cubes["hsi"] / "aa.npy", cube * 0)
    words = ("predict", trained("hsi").folder, f"hsi={cubes['hsi']}", "--out", tmp_path / "out")
    status, out, errors = command(*words, "--json")
    assert (status, list(json.loads(out)["boards"])) == (1, ["a", "b"])
    assert "aa.npy is blank" in errors


def test_a_map_gives_a_map(predictor, cube, tmp_path):
    place, values = Georeference((2, 0, 500, 0, -2, 900), "EPSG:32617"), cube.copy()
    values[0] = -9999
    write_geotiff(tmp_path / "x.tif", values, place, no_data=-9999)
    fusion.predict(predictor, {"hsi": tmp_path / "x.tif"}, tmp_path / "out")

    with rasterio.open(tmp_path / "out/labels.tif") as labels:
        assert (labels.transform[:6], labels.crs.to_epsg()) == (place.transform, 32617)
        np.testing.assert_array_equal(labels.read(1), Image.open(tmp_path / "out/labels.png"))
        assert labels.read_masks(1).all(axis=1).tolist() == [False] + [True] * (len(cube) - 1)
    with rasterio.open(tmp_path / "out/probabilities.tif") as shares:
        assert shares.descriptions == predictor.classes
        np.testing.assert_allclose(shares.read()[:, 1:].sum(axis=0), 1, atol=1e-5)


def test_an_option_that_cannot_apply_says_so(trained, tiny_store, files, command, tmp_path):
    cases = [
        (trained("hsi").folder, "--plot", tmp_path / "x.png"),
        (tiny_store.path, "--variable", "cube"),
        (files["hsi"], "--band-axis", "first"),
    ]
    for path, option, value in cases:
        status, _, errors = command("inspect", path, option, value)
        assert status == 1 and f"{option} cannot apply" in errors
