"""What a release has stored opens, whole, in every later one."""

import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import fusion
from fusion.reporting import manifest
from fusion.runs import record
from fusion.runs.migration import is_same_run
from fusion.store.manifest import VERSION
from fusion.training import checkpoints
from fusion.training.plan import plan_run
from registry import FusionError, load_plugin
from tests.formats.fixtures import BOARDS, WAVELENGTHS, board, write_fixtures

KEPT = {path.name: path for path in Path(__file__).parent.glob("v[0-9]*")}


@pytest.fixture(scope="module", params=[*KEPT, "written now"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats") / "copy"
    if request.param in KEPT:
        return shutil.copytree(KEPT[request.param], folder)
    write_fixtures(folder)
    return folder


def test_the_newest_kept_folder_has_the_current_versions():
    newest = KEPT[max(KEPT)]
    with h5py.File(newest / "boards.h5") as store:
        assert store.attrs["version"] == VERSION
    assert fusion.open_run(newest / "unfinished").record.format_version == record.FORMAT_VERSION
    assert manifest.read_manifest(newest / "study").format_version == manifest.FORMAT_VERSION
    saved = torch.load(newest / "unfinished/resume.ckpt", weights_only=True)
    assert saved["format_version"] == checkpoints.FORMAT_VERSION


def test_a_later_format_is_refused(tmp_path):
    path = shutil.copytree(KEPT["v1"] / "unfinished", tmp_path / "run") / "run.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(FusionError, match=r"has format 99.*Upgrade"):
        fusion.open_run(path.parent)


def test_the_store_holds_its_inputs(folder):
    store = fusion.Store(folder / "boards.h5")
    assert store.fingerprint == "5631893e07e1eea00067b579460c7311", "Its runs would be others."
    assert store.split() == {"train": ("a",), "val": ("b",), "test": ("c",)}
    assert store.modalities["hsi"].wavelengths == WAVELENGTHS
    for name in BOARDS:
        photo, cube, labels = board(name)
        window = store.scene(name, ["rgb", "hsi"]).read(slice(None), slice(None))
        assert np.array_equal(window.values["rgb"], photo) and window.valid.all()
        assert np.array_equal(window.values["hsi"], cube)
        assert np.array_equal(store.labels(name), labels)


def test_the_run_predicts_and_scores_as_it_did(folder):
    (run,) = map(fusion.open_run, (folder / "study/runs").iterdir())
    photo, cube, _ = board("c")
    found = fusion.load(run, probabilities=True, accelerator="cpu")(rgb=photo, hsi=cube)
    expected = np.array(json.loads((folder / "expected.json").read_text()))
    assert np.ptp(expected) > 0.5
    assert found.probabilities[..., 1] == pytest.approx(expected, abs=1e-3)

    kept = run.scores().confusion
    assert fusion.evaluate(run, folder / "boards.h5").confusion == kept
    assert [row["step"] for row in run.history()] == [20, 40]


def test_the_study_gives_its_report(folder):
    (variant,) = fusion.report(folder / "study", folder / "boards.h5").variants
    assert (variant.name, variant.steps) == ("fused", 40)


def test_the_checkpoint_resumes_from_its_own_config(folder, command):
    out, (unbroken,) = folder / "unfinished", map(fusion.open_run, folder.glob("study/runs/*"))
    status, _, errors = command(
        "train", out / "config.yaml", "--data", folder / "boards.h5", "--out", out
    )
    assert status == 0 and re.search("Resuming from step (19|20)", errors)
    run = fusion.open_run(out)
    assert run.history()[-1]["loss"] == pytest.approx(unbroken.history()[-1]["loss"], abs=0.01)
    assert (run.outcome.steps, run.scores().confusion) == (40, unbroken.scores().confusion)


def test_a_study_keeps_its_finished_runs(folder, command, tmp_path):
    shutil.copytree(folder / "study", tmp_path / "study")
    (kept,) = tmp_path.glob("study/runs/*")
    before = (kept / "run.json").read_bytes()
    study = tmp_path / "modalities.yaml"
    study.write_text(json.dumps({"base": str(kept / "config.yaml"), "variants": {"fused": {}}}))
    words = ["ablate", study, "--data", folder / "boards.h5", "--out", tmp_path / "study"]

    status, _, errors = command(*words, "seeds=[0]", "probes=false")
    assert status == 0 and "1 runs, of which 1 are finished" in errors
    assert [*tmp_path.glob("study/runs/*")] == [kept] and (kept / "run.json").read_bytes() == before


def test_training_gives_what_it_gave_in_the_first_release(tmp_path):
    first = KEPT["v1"]
    (kept,) = map(fusion.open_run, first.glob("study/runs/*"))
    run = fusion.train(kept.folder / "config.yaml", first / "boards.h5", tmp_path)
    assert run.history()[0]["loss"] == pytest.approx(kept.history()[0]["loss"], abs=0.005)
    assert run.record.identity == "8c5b17b0c32eb503", "Every stored run would count as another."


@pytest.mark.parametrize(
    ("edit", "is_kept"),
    [(None, True), ("plug-in", False), ("recipe", False), ("stage", False), ("rate", False)],
)
def test_a_first_format_run_with_a_plug_in_and_parents(edit, is_kept, tmp_path, scratch_registry):
    folder = shutil.copytree(KEPT["v1"], tmp_path / "copy")
    plugin, out = folder / "plugged/halved.py", folder / "plugged/study"
    if edit == "plug-in":
        plugin.write_text(plugin.read_text().replace("/ 2", "/ 3"))
    stages = {"stage": ('"identity": "', '"identity": "0'), "rate": ('"rate": 0.', '"rate": 1.')}
    if edit in stages:  # As if it had been replaced since the run started from it.
        (path,) = out.glob("runs/*.0/run.json")
        path.write_text(path.read_text().replace(*stages[edit]))
    overrides = ["train.rate=0.1"] * (edit == "recipe")

    study, store = folder / "plugged/warm.yaml", folder / "boards.h5"
    (run,) = fusion.ablate(study, store, out, overrides, plugins=[plugin], dry_run=True).runs
    assert run.finished == is_kept


def test_a_first_format_run_is_another_with_other_parents(scratch_registry, monkeypatch):
    monkeypatch.chdir(KEPT["v1"] / "plugged")
    load_plugin("halved.py")
    run = fusion.open_run(min(Path("study/runs").iterdir()))

    def is_same(parents):
        recipe = fusion.load_recipe(run.recipe, {"train.warm_start": list(parents)})
        return is_same_run(run, plan_run(recipe, fusion.Store("../boards.h5")).record)

    assert is_same(run.recipe.train.warm_start) and not is_same(run.recipe.train.warm_start[:1])
