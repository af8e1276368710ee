import shutil

import numpy as np
import pytest
import torch
import yaml

import fusion
from registry import FusionError


@pytest.fixture(scope="module")
def train(recipe, tiny_store, tmp_path_factory):
    return lambda *keys: fusion.train(recipe, tiny_store, tmp_path_factory.mktemp("run"), keys)


@pytest.fixture(scope="module")
def members(train):
    """The second takes one modality, and has another stride."""
    return [train(), train("seed=1", "model.encoders.rgb=null", "model.widths=[8,8,8]")]


def test_its_logits_are_the_mean_of_its_members(members, tiny_store, tmp_path, command):
    copies = [shutil.copytree(run.folder, tmp_path / str(i)) for i, run in enumerate(members)]
    status, printed, _ = command("ensemble", *copies, "--out", tmp_path / "both")
    assert status == 0 and "an ensemble of 2 runs" in printed
    for copy in copies:
        shutil.rmtree(copy)

    both = fusion.open_run(tmp_path / "both")
    scorer = fusion.Scorer(tiny_store.classes)
    for inputs, labels in torch.utils.data.DataLoader(
        fusion.BoardDataset(both.recipe, tiny_store, "test")
    ):
        with torch.no_grad():
            first, second = (fusion.load_model(run) for run in members)
            mean = (first(inputs) + second({"hsi": inputs["hsi"]})) / 2
            assert torch.allclose(fusion.load_model(both)(inputs), mean, atol=1e-4)
        scorer.update(mean, labels)
    assert np.abs(scorer.compute().numpy() - both.scores().confusion).sum() <= 4
    assert both.scores("val") and fusion.ensemble(members[::-1], both.folder).record == both.record


def test_it_predicts_and_exports(train, tiny_dataset, tmp_path):
    small = ["model.encoders.rgb=null", "model.widths=[4]", "train.steps=2"]
    both = fusion.ensemble([train(*small), train(*small, "seed=1")], tmp_path / "both")
    files = {"hsi": tiny_dataset.parent / "hsi/board01.hdr"}
    exported = fusion.export(both, tmp_path / "both.onnx").path
    run, export = (fusion.load(one, probabilities=True)(files) for one in (both, exported))
    assert run.probabilities == pytest.approx(export.probabilities, abs=0.01)
    assert str(tiny_dataset.parent).encode() not in exported.read_bytes()


@pytest.mark.parametrize("pool", ["training", "all"])
def test_folds_are_scored_only_where_no_member_trained(pool, recipe, tiny_store, tmp_path):
    study = {"base": "base.yaml", "variants": {"only": {}}, "seeds": [0], "folds": 2}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    (tmp_path / "base.yaml").write_text(yaml.safe_dump(recipe.model_dump(mode="json")))
    settings = [f"data.folds.pool={pool}", "probes=false", "train.steps=2"]
    fusion.ablate(tmp_path / "study.yaml", tiny_store, tmp_path / "study", settings)

    both = fusion.ensemble(tmp_path / "study", tmp_path / "both")
    assert len(both.record.members) == 2 and both.scores("val") is None
    with pytest.raises(FusionError, match="trained on the validation"):
        fusion.evaluate(both, split="val")
    if pool == "training":
        assert tuple(both.scores().per_board) == tiny_store.split()["test"]
    else:
        assert both.scores() is None
        with pytest.raises(FusionError, match="test data here"):
            fusion.evaluate(both)


def test_detectors_get_a_threshold_of_their_own(train, tmp_path):
    small = ["task=detect", "model.encoders.rgb=null", "model.widths=[8,8]", "train.steps=30"]
    members = [train(*small, f"seed={seed}") for seed in (0, 1)]
    both = fusion.ensemble(members, tmp_path)
    assert both.outcome.chosen == pytest.approx(both.scores("val").choices(), abs=1e-3)
    assert both.outcome.chosen not in [member.outcome.chosen for member in members]


def test_runs_that_cannot_be_joined_are_refused(members, train, tmp_path):
    first = members[0]
    with pytest.raises(FusionError, match="2 to 100 different runs, and 1"):
        fusion.ensemble([first, first], tmp_path)
    with pytest.raises(FusionError, match="is one of the members"):
        fusion.ensemble(members, first.folder, overwrite=True)
    with pytest.raises(FusionError, match="take 'hsi' with other bands"):
        fusion.ensemble([first, train("data.bands.hsi={step: 2}", "train.steps=1")], tmp_path)
