import json

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import accuracy_score, balanced_accuracy_score, cohen_kappa_score

import fusion
from fusion.data.crops import Crops
from fusion.training.plan import plan_run
from registry import FusionError


def weights(run):
    return (run.folder / "weights.safetensors").read_bytes()


def test_scores_are_those_of_the_predicted_map(farm, mapped, mapped_run, command, tmp_path):
    folder = mapped.path.parent
    files = [f"hsi={folder / 'cube.npy'}", f"rgb={folder / 'photo.png'}"]
    assert command("predict", mapped_run.folder, *files, "--out", tmp_path)[0] == 0
    (path,) = tmp_path.rglob("labels.png")
    is_test = farm.maps["test"] > 0
    pair = farm.truth[is_test] - 1, np.array(Image.open(path))[is_test]

    scores = json.loads((mapped_run.folder / "metrics.json").read_text())
    assert scores["accuracy"] == pytest.approx(accuracy_score(*pair)) and scores["accuracy"] > 0.9
    assert scores["average_accuracy"] == pytest.approx(balanced_accuracy_score(*pair))
    assert scores["kappa"] == pytest.approx(cohen_kappa_score(*pair))
    assert "overlap test pixels" in command("evaluate", mapped_run.folder)[1]


def test_test_labels_do_not_shape_the_weights(farm, mapped_run, brief, tmp_path):
    random, maps = np.random.default_rng(0), farm.maps
    scrambled = random.integers(5, size=farm.truth.shape, dtype=np.uint8) * (maps["test"] > 0)
    store = farm.store("scrambled", train=maps["train"], test=scrambled)
    run = fusion.train("fused", store, tmp_path, brief)

    assert weights(run) == weights(mapped_run)
    assert run.scores().accuracy < 0.4


def test_separate_test_ground_does_not_shape_the_weights(farm, whole, select, pixels, tmp_path):
    is_test = pixels(select(whole), "test")[..., None]
    cube = np.where(is_test, 0.9 - farm.cube, farm.cube)
    photo = np.where(is_test.repeat(2, 0).repeat(2, 1), 255 - farm.photo, farm.photo)
    settings = ["train.steps=3", "train.batch=2", "train.augment=[affine]", "data.scales.rgb=2"]
    first, second = (
        fusion.train("fused", store, tmp_path / name, settings)
        for name, store in {"a": whole, "b": farm.store("altered", cube, photo)}.items()
    )
    assert weights(first) == weights(second)
    assert first.scores("val").confusion == second.scores("val").confusion


def test_a_run_is_not_scored_on_pixels_that_it_trained_on(whole, mapped, mapped_run, tmp_path):
    with pytest.raises(FusionError, match=r"trained or validated on \d+ pixels of the scene"):
        fusion.evaluate(mapped_run, whole)
    start = [f"train.fine_tune={mapped_run.folder}", "train.steps=1"]
    with pytest.raises(FusionError, match="pixels of the scene"):
        fusion.train("fused", mapped, tmp_path / "drawn", [*start, "data.per_class=9"])
    assert fusion.train("fused", mapped, tmp_path / "same", start).scores()


def test_the_datasets_of_ones_own_loop_follow_the_split(farm, mapped):
    (inputs, labels), *others = fusion.BoardDataset("fused", mapped, "test")
    assert not others and inputs["hsi"].shape == (12, 72, 84)
    assert (labels.numpy() == farm.maps["test"] - np.uint8(1)).all()

    drawn = [fusion.load_recipe("hsi", ["data.per_class=9", f"seed={seed}"]) for seed in (0, 1)]
    first, second = (fusion.BoardDataset(recipe, mapped, "train")[0][1] for recipe in drawn)
    assert (first != 255).sum() == 36 and (first != second).any()
    assert 0.03 < (fusion.CropDataset("fused", mapped)[0][1] != 255).float().mean() < 0.15


def test_a_run_report_draws_the_map(mapped_run):
    page = fusion.report(mapped_run).path.read_text("utf-8")
    assert "overlap test pixels" in page
    assert Image.open(mapped_run.folder / "map.png").width == 2000


def test_a_study_compares_over_regions(whole, tmp_path):
    settings = ["train.steps=2", "train.batch=1", "data.per_class=10", "probes=false"]
    summary = fusion.ablate("modalities", whole, tmp_path, [*settings, "only=[hsi,fused]"]).summary

    (comparison,) = [own for own in summary.comparisons if own.baseline == "hsi"]
    assert comparison.boards > 30 and comparison.interval
    assert "overlap test pixels" in (tmp_path / "report.html").read_text("utf-8")
    assert (tmp_path / "figures/map.png").is_file()


def test_a_recipe_for_boxes_is_refused(whole, tmp_path):
    with pytest.raises(FusionError, match="is one scene"):
        fusion.train("detect", whole, tmp_path, ["model.pretrained=false"])


def test_an_option_of_an_encoder_that_the_rules_chose_can_be_set(mapped):
    recipe = fusion.load_recipe("hsi", ["model.encoders.hsi.1.levels=2"])
    _, means = plan_run(recipe, mapped).recipe.model.encoders["hsi"]
    assert (means.name, means.options["levels"]) == ("local_means", 2)


def test_a_lone_sample_is_shuffled_within_itself(mapped_run):
    probes = fusion.probe(mapped_run)
    shuffled = [own.score for own in probes.probes if own.kind == "shuffled"]
    assert len(shuffled) == 2 and max(shuffled) < probes.undisturbed - 0.05


def test_statistics_come_from_one_island_of_data_at_a_time(farm, select):
    rows, columns = np.indices(farm.truth.shape) % 12
    has_data = (farm.truth < 4) & (farm.truth > 0) & (rows > 7) & (columns > 7)
    store = farm.store("islands", cube=np.where(has_data[..., None], farm.cube, np.nan))
    crops = Crops(select(store, margin=0), 24).fitting_samples(2**13)["hsi"]
    assert max(crop[0, 2].std() for crop in crops) < 0.05 < np.std([c[0, 2].mean() for c in crops])


def test_small_fields_are_not_blurred(farm, tmp_path):
    random = np.random.default_rng(0)
    truth = random.integers(1, 5, (18, 21), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    cube = random.normal(0.4, 0.02, farm.cube.shape) + 0.15 * random.random((5, 12))[truth]
    store = farm.store("small-fields", cube=cube.astype(np.float32), labels=truth)
    run = fusion.train(
        "hsi", store, tmp_path, ["data.per_class=20", "train.steps=30", "train.batch=8"]
    )
    assert run.scores().accuracy > 0.97
