import json

import pandas
import pytest
import yaml

import fusion
from fusion.reporting.tuning import SearchResult, TrialResult
from fusion.study.trials import Pruner
from registry import FusionError

RECIPE = {
    "model": {"encoders": {"hsi": {"name": "spectral_1x1", "width": 8}}, "widths": [8]},
    "train": {"steps": 6, "validate_every": 2, "batch": 4, "crop": 24, "precision": 32},
    "train.augment": None,
    "train.rate": 1e-7,
}
FOREST = {"base": "classical/pixel-forest", "model.classical.n_estimators": 2, "train.samples": 200}


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    for name, content in (("slow", RECIPE), ("forest", FOREST)):
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(content))
    return folder


def trials_of(folder):
    (search,) = json.loads((folder / "tuning.json").read_text())["searches"]
    return search["trials"]


def test_it_finds_a_better_rate_on_validation_alone(recipes, tiny_store, tmp_path, command):
    words = ["tune", recipes / "slow.yaml", "--data", tiny_store.path, "--out", tmp_path / "tuned"]
    words += ["--trials", 3, "--search", "train.rate={low: 0.03, high: 0.2, log: true}"]
    status, printed, _ = command(*words)
    untuned, *others = trials_of(tmp_path / "tuned")
    best = max(others, key=lambda trial: trial["score"])
    assert status == 0 and not untuned["settings"] and best["score"] > untuned["score"] + 0.05
    assert f"train.rate={best['settings']['train.rate']}" in printed
    assert not list(tmp_path.glob("tuned/runs/*/scores/test.json"))
    assert len(pandas.read_csv(tmp_path / "tuned/trials.csv")) == 3

    run = fusion.train(tmp_path / "tuned/best.yaml", tiny_store, tmp_path / "run")
    assert run.scores("val").miou == best["score"] and best["runs"][0].endswith(run.record.identity)
    assert "Training on" not in command(*words)[2]


def test_a_longer_search_goes_on_from_a_shorter_one(recipes, tiny_store, tmp_path):
    def search(folder, trials):
        fusion.tune(recipes / "forest.yaml", tiny_store, tmp_path / folder, trials=trials, batch=2)
        return trials_of(tmp_path / folder)

    assert search("resumed", 3) == search("resumed", 4)[:3]
    assert len(list(tmp_path.glob("resumed/runs/*"))) == 4
    with pytest.raises(FusionError, match="holds another result"):
        fusion.tune(recipes / "slow.yaml", tiny_store, tmp_path / "resumed")


def test_a_bad_trial_is_pruned_and_stays_so(recipes, tiny_store, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("fusion.study.trials.FEWEST_RIVALS", 1)
    options = {"search": {"train.rate": [1e-7, 1e-8]}, "trials": 2, "batch": 1}
    for is_first in (True, False):
        result = fusion.tune(
            recipes / "slow.yaml", tiny_store, tmp_path, ["train.rate=0.1"], **options
        )
        assert ("Training on" in capsys.readouterr().err) == is_first
        good, bad = result.searches[0].trials
        assert (bad.state, result.best) == ("pruned", good) and len(bad.curve) < len(good.curve)


@pytest.mark.parametrize(("direction", "stopped"), [("maximize", 0.15), ("minimize", 0.25)])
def test_pruning_follows_the_median_in_the_metrics_direction(direction, stopped):
    from optuna.trial import create_trial

    earlier = [create_trial(value=v, intermediate_values={10: v, 50: v}) for v in (0.1, 0.2, 0.9)]
    pruner = Pruner(direction, tuple(earlier))
    assert [score for score in (0.15, 0.25) if pruner.stops({50: score})] == [stopped]
    assert not pruner.stops({10: stopped})


@pytest.mark.parametrize(("higher_is_better", "best"), [(True, 2), (False, 1)])
def test_the_best_trial_follows_the_metrics_direction(higher_is_better, best):
    trials = [
        TrialResult(number=number, settings={}, state="complete", score=score, runs=[])
        for number, score in enumerate([0.5, 0.0, 0.9, 0.9])
    ]
    about = {"name": "", "metric": "", "folds": None, "keys": [], "logarithmic": []}
    assert (
        SearchResult(higher_is_better=higher_is_better, trials=trials, **about).best.number == best
    )


def test_folds_come_from_the_training_samples(recipes, tiny_store, tmp_path):
    result = fusion.tune(recipes / "forest.yaml", tiny_store, tmp_path, trials=2, folds=2)
    runs = [fusion.open_run(tmp_path / "runs" / name) for name in result.best.runs]
    split = tiny_store.split()
    assert {one for run in runs for one in run.scores().per_board} == {
        *split["train"],
        *split["val"],
    }
    assert result.best.score == pytest.approx(sum(run.scores().miou for run in runs) / 2)
    assert fusion.load_recipe(tmp_path / "best.yaml").data.folds is None


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("train.rat=[0.1, 0.2]", "Did you mean 'rate'"),
        ("train.rate={low: 1, high: 0.1}", "low must be below high"),
        ("train.rate=0.1", "train.rate"),
        ("seed=[0, 1]", "cannot be searched"),
        ("data.folds.index=[0, 1]", "cannot be searched"),
    ],
)
def test_a_wrong_search_is_refused_before_training(search, message, recipes, tiny_store, tmp_path):
    with pytest.raises(FusionError, match=message):
        fusion.tune(recipes / "slow.yaml", tiny_store, tmp_path / "out", search=[search])
    assert not (tmp_path / "out").exists()


def test_a_study_gives_every_variant_the_same_search(recipes, tiny_store, study_file, tmp_path):
    variants = {name: {"base": str(recipes / f"{name}.yaml")} for name in ("forest", "slow")}
    tune = {"trials": 2, "space": {"train.rate": [0.1, 0.11]}}
    study = study_file(variants=variants, seeds=[0], probes=False, tune=tune)
    result = fusion.ablate(study, tiny_store, tmp_path / "study", ["train.steps=6"])

    forest, slow = json.loads((result.folder / "tuning/tuning.json").read_text())["searches"]
    assert len(forest["trials"]) == len(slow["trials"]) == 2
    assert "model.classical.max_features" in forest["trials"][1]["settings"]
    (run,) = map(fusion.open_run, result.folder.glob("runs/slow-*"))
    assert run.recipe.train.rate == slow["best"]["settings"]["train.rate"] >= 0.1
    assert not list(result.folder.glob("tuning/runs/*/scores/test.json"))
    assert "tuned with 2 trials" in (result.folder / "report.html").read_text()
