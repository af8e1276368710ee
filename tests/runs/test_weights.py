import numpy as np
import pytest
import torch
from torch import nn

import fusion
from registry import FusionError, register_model

pytestmark = pytest.mark.usefixtures("scratch_registry")


class Mine(nn.Module):
    """It standardises in its own way, and answers at half the size."""

    stride = 2

    def __init__(self, modalities, gain: float = 3.0, classes: int = 4):
        super().__init__()
        self.gain, self.layer = gain, nn.Conv2d(modalities["hsi"].channels, classes, 2, 2)

    def forward(self, inputs):
        return self.layer((inputs["hsi"] - 0.2) * self.gain)


@pytest.fixture(scope="module")
def run(recipe, tiny_store, tmp_path_factory):
    return fusion.train(recipe, tiny_store, tmp_path_factory.mktemp("run"))


@pytest.fixture
def cube_only(recipe):
    return fusion.load_recipe(recipe, ["model.encoders.rgb=null"])


@pytest.fixture
def build(cube_only, tiny_store):
    register_model("mine")(Mine)
    torch.manual_seed(0)
    return lambda **options: Mine(fusion.CropDataset(cube_only, tiny_store).modalities, **options)


@torch.no_grad()
def confusion_of(model, recipe, store):
    scorer = fusion.Scorer(store.classes)
    for inputs, labels in torch.utils.data.DataLoader(fusion.BoardDataset(recipe, store, "test")):
        logits = nn.functional.interpolate(model(inputs), labels.shape[1:], mode="bilinear")
        scorer.update(logits, labels)
    return scorer.compute().numpy()


def test_a_run_opens_as_a_module_and_is_saved_again_with_its_scores(run, tiny_store, tmp_path):
    model, scored = fusion.load_model(run.folder), np.array(run.scores().confusion)
    assert np.abs(confusion_of(model, run.recipe, tiny_store) - scored).sum() <= 4

    saved = fusion.save_model(model, run.recipe, tiny_store, tmp_path)
    assert saved.scores().confusion == run.scores().confusion
    assert fusion.save_model(model, run.recipe, tiny_store, tmp_path).record == saved.record
    with torch.no_grad():
        next(model.parameters()).add_(1)
    with pytest.raises(FusionError, match="it has other weights"):
        fusion.save_model(model, run.recipe, tiny_store, tmp_path)
    with pytest.raises(FusionError, match="it was trained elsewhere"):
        fusion.train(run.recipe, tiny_store, tmp_path)


def test_a_module_of_ones_own_is_scored_probed_and_exported(build, cube_only, tiny_store, tmp_path):
    model = build().train()
    saved = fusion.save_model(model, cube_only, tiny_store, tmp_path / "run")
    assert model.training and saved.recipe.model.network.name == "mine"
    expected = confusion_of(model, cube_only, tiny_store)
    assert np.count_nonzero(expected.sum(0)) > 1
    assert np.abs(expected - saved.scores().confusion).sum() <= 4
    assert fusion.probe(saved).probes

    cube = np.random.default_rng(0).random((20, 30, 16), np.float32)
    exported = fusion.export(saved, tmp_path / "mine.onnx").path
    with torch.no_grad():
        logits = model({"hsi": torch.tensor(cube).permute(2, 0, 1)[None]})
    labels = nn.functional.interpolate(logits, (20, 30), mode="bilinear")[0].argmax(0).numpy()
    for source in (saved, exported):
        assert (fusion.load(source)(hsi=cube).labels == labels).mean() > 0.99


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"gain": 5}, {}, "answers differently"),
        ({"classes": 9}, {}, "weights do not fit"),
        ({"classes": 9}, {"model.network": {"name": "mine", "classes": 9}}, "map of 4 logits"),
    ],
)
def test_a_module_that_would_not_open_as_it_is_is_refused(
    options, given, message, build, cube_only, tiny_store, tmp_path
):
    with pytest.raises(FusionError, match=message):
        fusion.save_model(build(**options), cube_only, tiny_store, tmp_path / "run", given)
    assert not (tmp_path / "run").exists()


def test_a_module_keeps_the_inputs_that_its_datasets_had(build, tiny_store, tmp_path):
    taken = fusion.CropDataset("hsi", tiny_store).modalities
    options = {"model.network": {"name": "mine", "gain": 2}}
    saved = fusion.save_model(Mine(taken, gain=2), "hsi", tiny_store, tmp_path, options)
    assert saved.record.modalities == taken


def test_an_unregistered_class_is_refused(cube_only, tiny_store, tmp_path):
    with pytest.raises(FusionError, match="register_model"):
        fusion.save_model(nn.Conv2d(16, 4, 1), cube_only, tiny_store, tmp_path)


def test_no_score_on_what_a_module_was_trained_on(build, run, cube_only, tiny_store, tmp_path):
    everything = ("train", "val", "test")
    saved = fusion.save_model(build(), cube_only, tiny_store, tmp_path / "a", trained_on=everything)
    assert (saved.scores("val"), saved.scores("test")) == (None, None)
    with pytest.raises(FusionError, match="test data here"):
        fusion.evaluate(saved)

    folded = ["data.folds={count: 2}"]
    again = fusion.save_model(
        fusion.load_model(run), run.recipe, tiny_store, tmp_path / "b", folded
    )
    assert again.scores("test") is None
