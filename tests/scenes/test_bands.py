import json

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fusion
from fusion.band_selection.search import Half, Search
from registry import FusionError


@pytest.fixture(scope="module")
def chosen(mapped):
    folder = mapped.path.parent / "bands"
    return folder, fusion.bands(mapped, 2, folder, ["data.validation=0"])


def seen(store, choice, *settings):
    """The cube that a network is given, as (rows, columns, bands)."""
    recipe = fusion.load_recipe("hsi", [choice, *settings])
    return fusion.BoardDataset(recipe, store, "test")[0][0]["hsi"].permute(1, 2, 0).numpy()


def test_every_candidate_is_scored_as_a_gaussian_classifier_would():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=200)
    values = np.float32((random.normal(size=(200, 5)) + labels[:, None]) @ random.random((5, 5)))
    half = Half(values, labels, np.arange(200) % 2 == 0)
    for columns in ([3, 1, 0], [3, 1, 4]):
        logits = [
            multivariate_normal(mean[columns], own[np.ix_(columns, columns)]).logpdf(
                half.values[:, columns]
            )
            for mean, own in zip(half.means, half.covariances, strict=True)
        ]
        chances = softmax(np.transpose(logits) + half.priors, 1)[np.arange(100), half.truth]
        assert half.hits([3, 1])[columns[2]] == pytest.approx(chances.sum(), rel=1e-3)


def test_a_first_choice_gives_way_to_a_better_pair():
    random = np.random.default_rng(0)
    labels, shade, noise = random.integers(2, size=600), *random.normal(size=(2, 600))
    values = np.column_stack([labels + noise, labels + 5 * shade, 5 * shade + noise / 9])
    search = Search(values, labels, np.arange(600) < 300)
    assert (search.best(1), search.best(2)) == ([0], [1, 2])


def test_the_telling_bands_are_found_and_scored_by_an_svm(farm, mapped, chosen):
    folder, summary = chosen
    assert json.loads((folder / "bands.json").read_text())["bands"] == summary.bands == [2, 7]

    cube = mapped.scene("scene", ["hsi"]).arrays["hsi"][..., [2, 7]].astype(np.float32)
    train, test = ((cube[own > 0], own[own > 0]) for own in farm.maps.values())
    expected = make_pipeline(StandardScaler(), SVC(C=100)).fit(*train).score(*test)
    assert summary.point("chosen").accuracy == pytest.approx(expected, abs=1e-3)
    assert summary.point("chosen").gain_interval[0] > 0.3
    assert min(own.accuracy for own in summary.points if own.with_others) > 0.9
    assert "2 (440 nm), 7 (540 nm)" in (folder / "report.html").read_text("utf-8")


def test_test_labels_do_not_shape_the_choice(farm, tmp_path):
    by_band_5 = (1 + (farm.cube[..., 5] > 0.4)).astype(np.uint8) * (farm.maps["test"] > 0)
    store = farm.store("misleading", train=farm.maps["train"], test=by_band_5)
    assert fusion.bands(store, 2, tmp_path, split="val").bands == [2, 7]


@pytest.mark.parametrize(
    ("choice", "bands"),
    [
        ("data.bands.hsi={nm: [440, 485]}", [2, 3, 4]),
        ("data.bands.hsi.nm=[[600, 900], [0, 400]]", [0, 10, 11]),
        ("data.bands.hsi=FOLDER/bands.json", [2, 7]),
        ("data.bands=FOLDER", [2, 7]),
    ],
)
def test_a_recipe_takes_the_result_and_ranges(farm, mapped, chosen, choice, bands):
    found = seen(mapped, choice.replace("FOLDER", str(chosen[0])))
    assert found == pytest.approx(farm.cube[..., bands], abs=1e-3)


def test_filters_average_the_bands_that_they_pass(farm, mapped, command, tmp_path):
    words = ["--data", mapped.path, "--count", 2, "--width", 50, "--out", tmp_path / "filters"]
    status, out, _ = command("bands", *words, "--split", "val", "--json")
    first, second = json.loads(out)["bands"]
    assert status == 0 and abs(first - 2) <= 1 and abs(second - 7) <= 1

    choice = f"data.bands.hsi={tmp_path / 'filters'}"
    expected = [farm.cube[..., band - 1 : band + 2].mean(2) for band in (first, second)]
    assert seen(mapped, choice) == pytest.approx(np.stack(expected, 2), abs=1e-3)
    run = fusion.train("hsi", mapped, tmp_path / "run", [choice, "train.steps=1"])
    assert run.record.modalities["hsi"].wavelengths == (400 + 20 * first, 400 + 20 * second)
    assert "filters" not in (run.folder / "config.yaml").read_text()


def test_bands_are_refused_where_test_labels_chose_them(mapped, chosen):
    with pytest.raises(FusionError, match="were chosen with the labels of"):
        seen(mapped, f"data.bands.hsi={chosen[0]}", "data.per_class=9")


def test_bands_of_another_camera_are_refused(tiny_store, chosen):
    with pytest.raises(FusionError, match="other bands"):
        seen(tiny_store, f"data.bands.hsi={chosen[0]}")


def test_bands_of_many_samples(tiny_store, tmp_path, monkeypatch):
    monkeypatch.setattr("fusion.band_selection.command.FITTED_PIXELS", 200)
    summary = fusion.bands(tiny_store, 1, tmp_path, split="val")
    assert len(summary.bands) == 1 and summary.point("chosen").gain_interval is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--count", 13], "choose 1 to 12"),
        (["--count", 2, "--width", 500], "400 to 620 nm"),
        (["--count", 2, "--modality", "his"], "Did you mean 'hsi'"),
        (["--count", 2, "train.steps=3"], "data.per_class"),
    ],
)
def test_bad_requests_say_what_to_do(mapped, command, tmp_path, words, message):
    status, _, errors = command("bands", "--data", mapped.path, "--out", tmp_path, *words)
    assert status and message in errors


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("{nm: [700, 800]}", "runs from 400 to 620 nm"),
        ("nowhere.json", "there is no file"),
        ("{means: [[3, 12]]}", "bands 0 to 11"),
        ("{mn: [1, 2]}", "give a list of band numbers"),
    ],
)
def test_bad_choices_say_what_to_do(mapped, choice, message):
    with pytest.raises(FusionError, match=message):
        seen(mapped, f"data.bands.hsi={choice}")
