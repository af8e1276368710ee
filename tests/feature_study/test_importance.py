import numpy as np
import pytest
from sklearn.metrics import mean_squared_error, roc_auc_score

from fusion.feature_study import importance
from fusion.feature_study.findings import Rows, pixel_auc
from fusion.feature_study.sampling import sample


def test_permutation_importance_equals_a_prediction_for_each_shuffled_column(monkeypatch):
    monkeypatch.setattr(importance, "CHANGES_AT_ONCE", 200)
    random = np.random.default_rng(0)
    table = random.random((400, 5), np.float32)
    coverage = table[:, 0] * table[:, 1]
    forest = importance.Forest(table[:300], coverage[:300])
    held, truth, groups = table[300:], coverage[300:], np.arange(100) % 2 * 3
    donors = random.permutation(held)

    found = forest.shuffled_errors(held, donors, truth, groups)

    for column in range(5):
        mixed = np.where(np.arange(5) == column, donors, held)
        for row, own in enumerate((groups == 0, groups == 3)):
            errors = [mean_squared_error(truth[own], forest.predict(t[own])) for t in (mixed, held)]
            assert found[row, column] == pytest.approx(errors[0] - errors[1], abs=1e-9)
    assert found[:, :2].min() > 10 * found[:, 2:].max()


def test_pixel_auc_equals_that_of_the_pixels_themselves():
    random = np.random.default_rng(0)
    pixels = random.random((60, 4)) < 0.4
    predicted, groups = (pixels.mean(1) + random.random(60)).round(1), np.arange(60) % 3
    counts = np.array([[1, 1, 1], [2, 0, 1]])

    found = pixel_auc(predicted, Rows(pixels, pixels.mean(1), groups), counts)

    for score, weights in zip(found, counts[:, groups.repeat(4)], strict=True):
        expected = roc_auc_score(pixels.ravel(), predicted.repeat(4), sample_weight=weights)
        assert score == pytest.approx(expected)


@pytest.mark.parametrize("count", [5, 1000])
def test_coverage_is_the_share_of_component_and_unlabelled_windows_are_left_out(count):
    mask = np.random.default_rng(0).choice(np.uint8([0, 1, 255]), (43, 57), p=[0.6, 0.395, 0.005])
    for places in sample("a", mask, [3, 10], count):
        for (top, left), share in zip(places.cells * places.size, places.coverage, strict=True):
            window = mask[top : top + places.size, left : left + places.size]
            assert window.shape == (places.size, places.size)
            assert window.max() <= 1
            assert share == pytest.approx(window.mean())
        assert 0 < len(places.cells) <= count
