"""A user's metric: in the results, picking the checkpoint, and deciding a study."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from sklearn import metrics as oracle
from torchmetrics import Metric, PearsonCorrCoef
from torchmetrics.classification import MulticlassRecall

import fusion
from fusion.recipe.schema import Recipe
from fusion.reporting.statistics import estimate
from fusion.tasks.decisions import best_threshold
from fusion.tasks.metrics import SampleMetrics, metric_settings
from fusion.tasks.segment.scores import SegmentScores
from fusion.tasks.segment.task import Segment
from registry import UNLABELLED, FusionError, register_metric
from registry.catalogue import METRICS
from registry.pooling import pooled_value, state_after
from registry.testing import check_metric
from tests.tasks.scoring import score


class ErrorRate(Metric):
    higher_is_better = False

    def __init__(self, classes):
        super().__init__()
        self.add_state("counts", torch.zeros(2), "sum")

    def update(self, predicted, truth):
        self.counts += torch.tensor([(predicted != truth).sum(), len(truth)])

    def compute(self):
        return self.counts[0] / self.counts[1]


class WithoutReduction(ErrorRate):
    def __init__(self, classes):
        Metric.__init__(self)
        self.add_state("counts", torch.zeros(2))


class KeptErrors(ErrorRate):
    def __init__(self, classes):
        Metric.__init__(self)
        self.add_state("errors", [], "cat")

    def update(self, predicted, truth):
        self.errors.append(predicted != truth)

    def compute(self):
        return torch.cat(self.errors).float().mean()


class Nested(ErrorRate):
    def __init__(self, classes):
        Metric.__init__(self)
        self.recall = MulticlassRecall(len(classes), average="micro")

    def update(self, predicted, truth):
        self.recall.update(predicted, truth)

    def compute(self):
        return 1 - self.recall.compute()


class WithoutState(ErrorRate):
    def __init__(self, classes):
        Metric.__init__(self)
        self.counts = torch.zeros(2)


class Upturned(ErrorRate):
    higher_is_better = True


class Undirected(ErrorRate):
    higher_is_better = None


def task_with(**train):
    return Segment(("a", "b", "c"), Recipe(train=train))


@pytest.fixture
def pairs():
    random = np.random.default_rng(0)
    made = [random.integers(3, size=(2, size), dtype=np.uint8) for size in (20, 90, 7, 50)]
    made[0][1, :5] = made[2][1] = UNLABELLED
    return made


def error_rate(pairs):
    predicted, truth = np.concatenate(pairs, 1)
    return oracle.zero_one_loss(truth[truth != UNLABELLED], predicted[truth != UNLABELLED])


@pytest.mark.parametrize("kind", [ErrorRate, WithoutReduction, KeptErrors, Nested])
def test_any_metric_is_pooled_and_resampled_by_sample(kind, pairs, scratch_registry):
    register_metric("errors")(kind)
    check_metric("errors")
    task = task_with(metrics=["errors"])
    scores = SegmentScores.model_validate_json(score(task, pairs).model_dump_json())
    assert scores.figures()["errors"] == pytest.approx(error_rate(pairs))

    counts = np.array([[1, 1, 1, 0], [0, 2, 0, 1], [0, 0, 1, 0]], float)
    found = SampleMetrics(task).resampled(scores, "errors", "0123", counts)
    chosen = [pairs[:3], [pairs[1], pairs[1], pairs[3]]]
    assert found == pytest.approx([*map(error_rate, chosen), np.nan], nan_ok=True)

    folds = [SampleMetrics(task), SampleMetrics(task)]
    for index, pair in enumerate(pairs):
        folds[index % 2].update(str(index), *pair)
    pooled = folds[0].pooled([fold.compute() for fold in folds])
    assert pooled.figures() == pytest.approx(scores.figures())


def test_a_metric_that_joins_its_own_states_is_pooled_too():
    samples = [tuple(torch.randn(2, count) + count / 9) for count in (9, 30)]
    states = [state_after(PearsonCorrCoef(), *sample) for sample in samples]
    expected = np.corrcoef(*(torch.cat(own) for own in zip(*samples, strict=True)))[0, 1]
    assert pooled_value(PearsonCorrCoef(), states) == pytest.approx(expected, abs=1e-5)


def test_a_metric_that_cannot_be_pooled_is_refused(pairs, scratch_registry):
    register_metric("errors")(WithoutState)
    with pytest.raises(FusionError, match=r"'errors' failed.*add_state"):
        score(task_with(metrics=["errors"]), pairs)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [(WithoutState, "add_state"), (Upturned, "for mistakes"), (Undirected, "must set")],
)
def test_the_conformance_check_names_the_fault(kind, cause):
    with pytest.raises(AssertionError, match=cause):
        check_metric(kind)


def test_the_built_in_metrics_are_scikit_learns(pairs):
    for name in METRICS.all():
        check_metric(name)
    scores = score(task_with(metrics=["mcc", "weighted_iou"]), [pairs[1], pairs[3]])
    predicted, truth = np.hstack([pairs[1], pairs[3]])
    assert scores.mcc == pytest.approx(oracle.matthews_corrcoef(truth, predicted), abs=1e-6)
    expected = oracle.jaccard_score(truth, predicted, average="weighted")
    assert scores.weighted_iou == pytest.approx(expected)


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        ({"monitor": "mIou"}, "Did you mean 'miou'"),
        ({"metrics": ["mcc", "mcc"]}, "already have"),
        ({"metrics": ["accuracy"]}, "already have"),
        ({"monitor": "undirected"}, "higher_is_better"),
    ],
)
def test_bad_metric_settings_are_refused_before_training(train, cause, scratch_registry):
    register_metric("undirected")(Undirected)
    with pytest.raises(FusionError, match=cause):
        metric_settings(task_with(**train))


def test_a_metric_picks_the_checkpoint_and_ranks_a_study(tiny_store, tmp_path, scratch_registry):
    register_metric("errors")(ErrorRate)
    study = {"base": "hsi", "variants": {"slow": {"train.rate": 1e-9}, "quick": {}}, "seeds": [0]}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    brief = ["train.steps=12", "train.validate_every=3", "train.batch=2", "train.crop=24"]
    settings = [*brief, "model.pretrained=false", "train.monitor=errors", "probes=false"]
    summary = fusion.ablate(tmp_path / "study.yaml", tiny_store, tmp_path / "out", settings).summary

    assert (summary.metric, summary.higher_is_better) == ("errors", False)
    assert summary.variants[0].val.mean < summary.variants[1].val.mean
    table = pandas.read_csv(tmp_path / "out/results.csv").set_index("variant")
    assert table.errors.tolist() == pytest.approx((1 - table.accuracy).tolist(), abs=1e-3)
    (comparison,) = summary.comparisons
    assert comparison.difference == pytest.approx(table.errors.diff().iloc[-1], abs=1e-3)

    run = fusion.open_run(tmp_path / "out" / table.run["quick"])
    errors = {row["step"]: row["val_errors"] for row in run.history() if "val_errors" in row}
    assert errors[run.outcome.best_step] == min(errors.values()) < max(errors.values())
    written = json.loads((run.folder / "metrics.json").read_text())
    assert written["errors"] == pytest.approx(1 - written["accuracy"])
    assert "metric_states" not in written


def test_a_lower_score_is_better_where_the_metric_says_so():
    table = np.random.default_rng(0).normal(-5, 0.1, (3, 10))
    found = estimate(lambda n: table @ n.T / n.sum(1), [*"abcdefghij"], 1, False, np.inf)
    assert found.verdict == "better" and found.interval[0] < -5 < found.interval[1]


def test_runs_of_the_first_release_get_an_average_accuracy():
    (folder,) = (Path(__file__).parents[1] / "formats/v1/study/runs").iterdir()
    scores = fusion.open_run(folder).scores("test")
    recalls = [own.recall for own in scores.per_class.values() if own.recall is not None]
    assert scores.average_accuracy == pytest.approx(np.mean(recalls))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("average", ["binary", "macro"])
def test_no_threshold_beats_the_best_one_despite_ties(seed, average):
    random = np.random.default_rng(seed)
    truth = np.arange(30) < random.integers(1, 29)
    scores = (random.random(30) + 0.3 * truth).round(1)
    best = max(oracle.f1_score(truth, scores >= level, average=average) for level in set(scores))
    found = best_threshold(scores, truth, macro=average == "macro")
    assert oracle.f1_score(truth, scores > found, average=average) == pytest.approx(best)
