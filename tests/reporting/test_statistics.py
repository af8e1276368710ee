import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import jaccard_score

from fusion.reporting import wording
from fusion.reporting.comparisons import Comparison
from fusion.reporting.statistics import estimate
from fusion.tasks.metrics import SampleMetrics
from fusion.tasks.segment.task import Segment
from tests.tasks.scoring import score

BOARDS = [f"board{number}" for number in range(30)]


def means_of(table):
    """The score is the mean over boards of a (seeds, boards) table of differences."""
    return lambda counts: table @ counts.T / counts.sum(1)


def t_interval(values, confidence=0.95):
    return stats.ttest_1samp(values, 0).confidence_interval(confidence)


@pytest.mark.parametrize("comparisons", [1, 5])
def test_with_luck_from_seeds_alone_it_is_the_paired_t_interval(comparisons):
    by_seed = np.array([0.01, 0.04, 0.02, 0.03])
    found = estimate(means_of(np.tile(by_seed[:, None], 30)), BOARDS, comparisons)
    assert found.interval == pytest.approx(t_interval(by_seed, 1 - 0.05 / comparisons))
    assert found.limited_by == "seeds"


def test_with_luck_from_boards_alone_it_is_their_t_interval():
    by_board = np.random.default_rng(0).uniform(0, 0.1, 30)
    found = estimate(means_of(np.tile(by_board, (3, 1))), BOARDS)
    assert found.interval == pytest.approx(t_interval(by_board))
    assert found.limited_by == "boards"


def test_a_gain_that_two_boards_make_is_no_gain():
    by_board = np.r_[0.3, 0.25, np.full(28, 0.015)]
    assert t_interval(by_board).low > 0
    assert estimate(means_of(np.tile(by_board, (3, 1))), BOARDS).verdict == "not distinguishable"


def test_more_scans_of_the_same_boards_add_no_certainty():
    table = np.random.default_rng(0).normal(0, 0.05, (3, 30))
    twice = estimate(means_of(np.tile(table, 2)), BOARDS * 2)
    assert twice.interval == pytest.approx(estimate(means_of(table), BOARDS).interval)


@pytest.mark.parametrize(
    ("gain", "seeds", "boards", "verdict"),
    [
        (0.1, 3, 8, "better"),
        (-0.1, 3, 8, "worse"),
        (0, 3, 8, "not distinguishable"),
        (0.1, 2, 30, "no verdict"),
        (0.1, 9, 7, "no verdict"),
    ],
)
def test_verdicts(gain, seeds, boards, verdict):
    found = estimate(means_of(np.full((seeds, boards), gain)), BOARDS[:boards])
    assert found.verdict == verdict
    assert (found.interval is None) == (found.reason is not None) == (verdict == "no verdict")


def test_few_verdicts_are_wrong_and_a_large_gain_is_found():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/verdict_error_rate.py")
    for luck in script["LUCKS"]:
        assert script["error_rate"](luck, 12, 3, 2, studies=500) <= 0.05
        assert script["power"](luck, 30, 3, 2.0, studies=20) > 0.8


def test_a_resample_is_the_pooled_score_of_the_drawn_boards():
    random, task = np.random.default_rng(0), Segment("abc")
    pairs = {board: random.integers(3, size=(2, random.integers(20, 90))) for board in "xyz"}
    scores = score(task, [pair[::-1] for pair in pairs.values()])
    drawn = np.hstack([pairs[board] for board in "xxz"])
    found = SampleMetrics(task).resampled(scores, "miou", "012", np.array([[2, 0, 1]]))
    assert found == pytest.approx([jaccard_score(*drawn, average="macro")])


@pytest.mark.parametrize(
    ("rgb", "hsi", "expected"),
    [
        ("better", "better", "Yes. fused is better than rgb and hsi."),
        ("better", "worse", "No. fused is better than rgb, and worse than hsi."),
        ("better", "not distinguishable", "Not shown. fused is better than rgb, and not dist"),
        ("better", "no verdict", "Not shown. fused is better than rgb. No verdict on 1 of 2"),
    ],
)
def test_fusion_helps_only_if_it_beats_every_modality(rgb, hsi, expected):
    comparisons = [
        Comparison(variant="fused", baseline=name, verdict=verdict)
        for name, verdict in (("rgb", rgb), ("hsi", hsi))
    ]
    assert wording.question(comparisons) == "Does fused beat rgb and hsi?"
    assert wording.answer(comparisons).startswith(expected)
