import numpy as np
import pytest
from sklearn import metrics

from fusion.tasks.segment.task import Segment
from registry import UNLABELLED
from tests.tasks.scoring import score


def scores_of(pairs, classes):
    task = Segment([f"c{index}" for index in range(classes)])
    return score(task, pairs)


@pytest.mark.parametrize("seed", range(12))
def test_scores_are_scikit_learns_pooled_over_boards(seed):
    random = np.random.default_rng(seed)
    classes = int(random.choice([2, 5, 20, 130]))
    pairs = [random.integers(classes, size=(2, 60, size), dtype=np.uint8) for size in (9, 70)]
    for predicted, truth in pairs:
        predicted[:30] = truth[:30]
        truth[random.random(truth.shape) < 0.2] = UNLABELLED
    predicted, truth = np.concatenate([pair.reshape(2, -1) for pair in pairs], 1)
    pooled = truth[truth != UNLABELLED], predicted[truth != UNLABELLED]

    scores = scores_of(pairs, classes)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(*pooled)
    iou = metrics.jaccard_score(*pooled, average=None)
    for name, expected in {"iou": iou, "precision": precision, "recall": recall, "f1": f1}.items():
        assert [getattr(own, name) for own in scores.per_class.values()] == pytest.approx(expected)
    assert scores.miou == pytest.approx(iou.mean())
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(*pooled))
    assert scores.average_accuracy == pytest.approx(metrics.balanced_accuracy_score(*pooled))
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(*pooled))


def test_a_class_missing_from_the_truth_is_undefined_but_its_false_alarms_count():
    scores = scores_of([np.array([[0, 0, 1, 2], [0, 0, 1, 1]], np.uint8)], 4)
    assert scores.undefined_classes == ["c2", "c3"]
    assert scores.per_class["c2"].iou is None
    assert scores.miou == pytest.approx((1 + 0.5) / 2)
