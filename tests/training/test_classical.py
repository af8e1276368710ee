import json
import shutil

import numpy as np
import pytest
import skops.io
from PIL import Image
from sklearn.preprocessing import FunctionTransformer

import fusion
from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.model.estimators import TRUSTED
from registry import FusionError

PLUGIN = """
from registry import Feature, register_feature

@register_feature("mine")
class Mine(Feature):
    kind, names = "colour", "rgb"

    def __call__(self, windows):
        return windows.rgb.mean(1)
"""


@pytest.fixture(scope="module")
def pixel_run(tiny_store, tmp_path_factory):
    settings = ["train.samples=1500", "model.classical.n_estimators=5"]
    folder = tmp_path_factory.mktemp("pixels")
    return fusion.train("classical/pixel-forest", tiny_store, folder, settings)


def test_a_pixel_model_answers_as_its_estimator_does(tiny_store, tiny_dataset, tmp_path):
    run = fusion.train("classical/pixel-logistic", tiny_store, tmp_path, ["predict.tile=16"])
    board = tiny_store.split()["test"][0]
    cube = tiny_store.scene(board, ["hsi"]).arrays["hsi"].astype(np.float32)
    expected = skops.io.load(tmp_path / "model.skops").predict(cube.reshape(-1, cube.shape[2]))

    stored = restore(run).labels(Selection(tiny_store, run.recipe.data).view(board))
    from_files = fusion.load(run)(hsi=tiny_dataset.parent / "hsi" / f"{board}.hdr").labels

    assert stored.ravel().tolist() == from_files.ravel().tolist() == expected.tolist()
    assert run.scores("test").accuracy > 0.7


def test_a_pixel_model_takes_the_photo_too_and_can_be_probed(tiny_store, tmp_path):
    settings = ["model.encoders.rgb=lab", "train.samples=500"]
    run = fusion.train("classical/pixel-svm", tiny_store, tmp_path, settings)
    probes = fusion.probe(run)
    assert probes.undisturbed == run.scores("test").miou > min(p.score for p in probes.probes)


def test_a_folder_for_each_class_is_learned_and_a_picture_is_named(tmp_path):
    random = np.random.default_rng(0)
    for name, colour in (("1", (200, 30, 30)), ("2", (30, 30, 200)), ("3", (30, 200, 30))):
        (tmp_path / "parts" / name).mkdir(parents=True)
        for number in range(8):
            pixels = colour + random.integers(4, size=(5 + number, 14, 3))
            Image.fromarray(np.uint8(pixels)).save(tmp_path / "parts" / name / f"{number}.png")
    fusion.prepare(tmp_path / "parts", tmp_path / "parts.h5", group_by="none")

    for model in ("svm", "knn", "tree"):
        out = tmp_path / model
        run = fusion.train(f"classical/{model}", tmp_path / "parts.h5", out, ["classes=[2,1]"])
        (found,) = fusion.load(run)(rgb=tmp_path / "parts" / "1" / "0.png").as_json()
        assert (found["label"], found["box"], run.scores("test").accuracy) == (
            "1",
            [0, 0, 14, 5],
            1,
        )


def test_classical_models_and_networks_stand_in_one_study_of_folds(tiny_store, tmp_path):
    settings = ["only=[svm,cnn]", "folds=2", "seeds=[0]", "train.steps=3"]
    fusion.ablate("classifiers", tiny_store, tmp_path, settings)

    runs = [fusion.open_run(path.parent) for path in tmp_path.rglob("run.json")]
    tested = [b for run in runs if run.recipe.model.classical for b in run.scores("test").per_board]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert sorted(tested) == sorted(tiny_store.boards)
    assert {variant["name"] for variant in summary["variants"]} == {"svm", "cnn"}
    assert "macro_f1" in (tmp_path / "results.csv").read_text()


def with_a_function(model):
    model.steps.insert(0, ("code", FunctionTransformer(json.dumps)))


def with_a_wild_link(model):
    model[-1].estimators_[0].tree_.children_left[0] = 10**9


@pytest.mark.parametrize("spoil", [with_a_function, with_a_wild_link])
def test_a_file_that_is_not_safe_is_not_loaded(pixel_run, tmp_path, spoil):
    path = shutil.copytree(pixel_run.folder, tmp_path / "run") / "model.skops"
    model = skops.io.load(path, trusted=TRUSTED)
    spoil(model)
    skops.io.dump(model, path)
    with pytest.raises(FusionError, match="not safe"):
        fusion.load(path.parent)


def test_an_edited_family_is_noticed(tiny_store, tmp_path, scratch_registry):
    plugin = tmp_path / "mine.py"
    plugin.write_text(PLUGIN)
    settings = ["model.encoders.rgb=mine"]
    run = fusion.train("classical/knn", tiny_store, tmp_path / "run", settings, plugins=[plugin])

    plugin.write_text(f"{PLUGIN}# A comment does no harm.")
    fusion.load(run, plugins=[plugin])
    plugin.write_text(PLUGIN.replace("mean", "max"))
    with pytest.raises(FusionError, match="'mine' has changed"):
        fusion.load(run, plugins=[plugin])


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("model.classical=forrest", "Did you mean 'forest'"),
        ("model.classical.kernal=poly", "Did you mean 'kernel'"),
        ("model.classical.C=-1", "cannot be fitted"),
        ("model.classical={name: knn, algorithm: kd_tree}", "not safe"),
        ("model.encoders.hsi=lab", "for pictures"),
        ("task=detect", "task: classify"),
    ],
)
def test_a_bad_setting_leaves_nothing(tiny_store, tmp_path, setting, complaint):
    with pytest.raises(FusionError, match=complaint):
        fusion.train("classical/svm", tiny_store, tmp_path / "run", [setting])
    assert not (tmp_path / "run").exists()
