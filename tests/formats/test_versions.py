"""What a release has stored opens, whole, in every later one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fusion
from fusion.runs.record import FORMAT_VERSION
from fusion.store.manifest import VERSION
from fusion.training.plan import Plan
from fusion.training.train import carry_out
from tests.formats.fixtures import BOARDS, WAVELENGTHS, board, write_fixtures

KEPT = {path.name: path for path in Path(__file__).parent.glob("v[0-9]*")}


@pytest.fixture(scope="module", params=[*KEPT, "written now"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats") / "copy"
    if request.param in KEPT:
        return shutil.copytree(KEPT[request.param], folder)
    write_fixtures(folder)
    return folder


def test_the_current_versions_have_a_kept_folder():
    assert f"v{max(VERSION, FORMAT_VERSION)}" in KEPT


def test_the_store_holds_its_inputs(folder):
    store = fusion.Store(folder / "boards.h5")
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


def test_the_checkpoint_resumes(folder, capsys):
    record = fusion.open_run(folder / "unfinished").record
    run = carry_out(Plan(record, fusion.Store(folder / "boards.h5")), folder / "unfinished")
    assert "Resuming from step 19" in capsys.readouterr().err
    assert run.outcome.steps == 40 and run.scores().miou > 0.8
