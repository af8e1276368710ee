"""Learning without labels: masked pretraining, and pseudo-labels."""

import shutil

import numpy as np
import pytest
import torch
import yaml

import fusion
from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.runs.restoring import read_weights
from fusion.tasks.pretrain.masking import Masking, ReconstructionLoss
from fusion.training.plan import plan_run
from fusion.training.pseudo_labels import PseudoLabelled
from registry import UNLABELLED, FusionError

SMALL = ["model.encoders.rgb=plain_cnn", "model.fusion=concat", "model.widths=[8,8]"]
SMALL += ["train.batch=2", "train.crop=24"]
BRIEF = [*SMALL, "train.steps=2"]


@pytest.fixture(scope="module")
def store(tiny_dataset, tmp_path_factory):
    """board07 has no labels. Nor has board08, which shows the same ground as a test sample."""
    folder = shutil.copytree(tiny_dataset.parent, tmp_path_factory.mktemp("some") / "data")
    described = yaml.safe_load(tiny_dataset.read_text())
    names = [f"board{number:02}" for number in range(1, 9)]
    described["splits"] = {"train": names[:4], "val": names[4:5], "test": names[5:6]}
    described |= {"unlabelled": names[6:], "groups": {"twice": [names[5], names[7]]}}
    (folder / "dataset.yaml").write_text(yaml.safe_dump(described))
    fusion.prepare(folder, folder / "some.h5")
    return fusion.Store(folder / "some.h5")


@pytest.fixture(scope="module")
def pretrained(store, tmp_path_factory):
    settings = [*SMALL, "train.steps=80", "train.validate_every=80", "train.rate=0.02"]
    return fusion.pretrain("fused-fast", store, tmp_path_factory.mktemp("pre"), settings)


@pytest.mark.parametrize("seed", range(4))
def test_exactly_what_is_hidden_is_asked_for(seed):
    inputs = {"rgb": 1 + torch.rand(6, 3, 40, 28), "hsi": 1 + torch.rand(6, 16, 20, 14)}
    moments = {n: (-torch.ones(v.shape[1]), 4 * torch.ones(v.shape[1])) for n, v in inputs.items()}
    shown, targets = Masking(4, 0.4, 0.25, 0.3)(inputs, (20, 14), moments, seed)

    rgb, hsi = targets.split([3, 16], 1)
    assert torch.equal(shown["hsi"] == -1, hsi.isfinite())
    assert torch.equal(shown["rgb"][..., ::2, ::2] == -1, rgb.isfinite())
    assert torch.equal(shown["hsi"][hsi.isnan()], inputs["hsi"][hsi.isnan()])
    assert torch.allclose(hsi[hsi.isfinite()], (inputs["hsi"][hsi.isfinite()] + 1) / 2)
    assert (hsi.isfinite().flatten(2).all(2).sum(1) >= 4).all()

    outputs = torch.zeros_like(targets, requires_grad=True)
    sum(ReconstructionLoss({"rgb": 3, "hsi": 16})(outputs, targets).values()).backward()
    assert torch.equal(outputs.grad != 0, targets.isfinite())


def test_pretraining_learns_from_unlabelled_samples_and_never_from_test(pretrained, store):
    splits = pretrained.record.source.splits
    assert splits["train"] == ("board01", "board02", "board03", "board04", "board07")
    for sample in ("board06", "board08"):
        assert store.board_fingerprints(sample).isdisjoint(pretrained.record.seen)
    assert pretrained.scores("test") is None
    history = pretrained.history()
    guessing = restore(pretrained)
    for parameter in guessing.network.body.top.output.parameters():
        parameter.detach().zero_()
    samples = Selection(store, pretrained.recipe.data), splits["train"]
    (mean,), (learned,) = guessing.score(*samples), restore(pretrained).score(*samples)
    assert learned.hidden_mse < 0.9 * mean.hidden_mse
    assert "loss_hidden_hsi" in history[0]


def test_a_pretrained_run_starts_any_other(pretrained, store, tmp_path):
    still = [*BRIEF, "train.rate=1e-12"]
    old = read_weights(pretrained)
    whole = fusion.train(
        "fused-fast", store, tmp_path / "a", [*still, f"train.fine_tune={pretrained.folder}"]
    )
    new = read_weights(whole)
    carried = [key for key in old if key.endswith("weight") and "output" not in key]
    assert all(torch.allclose(old[key], new[key], atol=1e-6) for key in carried)
    assert whole.scores("test").caveat is None

    one = [*still, "model.encoders.rgb=null", f"train.warm_start={pretrained.folder}"]
    new = read_weights(fusion.train("fused-fast", store, tmp_path / "b", [*one, "task=detect"]))
    cube = [key for key in carried if ".chains.1." in key]
    assert cube and all(
        torch.allclose(old[key], new[key.replace(".chains.1.", ".chains.0.")], atol=1e-6)
        for key in cube
    )


def test_scores_say_when_pretraining_saw_the_test_samples(store, tmp_path, command):
    words = ["--data", store.path, "--out", tmp_path / "pre", "--with-test", *BRIEF]
    assert command("pretrain", "fused-fast", *words)[0] == 0
    assert "board06" in fusion.open_run(tmp_path / "pre").record.source.splits["train"]
    run = fusion.train(
        "fused-fast", store, tmp_path / "run", [*BRIEF, f"train.fine_tune={tmp_path / 'pre'}"]
    )
    assert "saw the test samples" in run.scores("test").caveat
    with pytest.raises(FusionError, match=r"no use for data\.with_test"):
        fusion.train("fused-fast", store, tmp_path / "leak", ["data.with_test=true"])


def test_a_store_without_any_labels_can_be_pretrained_on(tiny_dataset, tmp_path):
    described = yaml.safe_load(tiny_dataset.read_text())
    folder = shutil.copytree(tiny_dataset.parent, tmp_path / "data")
    bare = {"modalities": described["modalities"], "registered": True}
    (folder / "dataset.yaml").write_text(yaml.safe_dump(bare))
    fusion.prepare(folder, tmp_path / "bare.h5")
    run = fusion.pretrain("fused-fast", tmp_path / "bare.h5", tmp_path / "pre", BRIEF)
    assert len(run.record.source.splits["train"]) == 8
    with pytest.raises(FusionError, match="label"):
        fusion.train("fused-fast", tmp_path / "bare.h5", tmp_path / "run", BRIEF)


def test_pseudo_labels_are_the_other_runs_confident_predictions(store, tmp_path):
    few = [*SMALL, "train.steps=6", "data.label_share=0.5"]
    teacher = fusion.train("fused-fast", store, tmp_path / "few", few)
    model, plain = restore(teacher), Selection(store, teacher.recipe.data)
    (strip,) = model.strips(plain.view(plain.unlabelled[0]))
    sureness, expected = torch.tensor(strip.logits).softmax(0).max(0)
    least = float(sureness.median()) + 1e-4

    more = [f"train.pseudo_labels={teacher.folder}", f"train.pseudo_confidence={least}"]
    recipe = plan_run(fusion.load_recipe("fused-fast", [*few, *more]), store).recipe
    selection = PseudoLabelled(store, recipe)
    found = selection.labels(plain.unlabelled[0])
    assert (found == expected.where(sureness >= least, UNLABELLED).numpy()).mean() > 0.999
    assert len(selection.boards("train")) == 5 and len(plain.boards("train")) == 2
    for sample in (*plain.boards("train"), *plain.boards("val")):
        assert np.array_equal(selection.labels(sample), plain.labels(sample))

    student = fusion.train(recipe, store, tmp_path / "student")
    assert student.record.parents == {"train.pseudo_labels": [teacher.record.identity]}
    without = fusion.train(
        "fused-fast", store, tmp_path / "without", [*few, "data.unlabelled=true"]
    )
    assert student.outcome.signature != without.outcome.signature
