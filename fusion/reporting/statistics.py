"""Is a difference more than the luck of seeds and samples? docs/studies.md has the method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

ERROR_RATE = 0.05
"""The chance of any wrong verdict in a study where no variant truly differs."""
MAX_RESAMPLES = 500
"""Beyond this many samples, several are left out at a time."""
MIN_SEEDS = 3
MIN_SAMPLES = 8

Verdict = Literal["better", "worse", "not distinguishable", "no verdict"]
Differences = Callable[[np.ndarray], np.ndarray]
"""From (resamples, samples) counts to the (seeds, resamples) differences between two variants."""


@dataclass(frozen=True)
class Estimate:
    """A difference with its interval and verdict, or the reason why there is none."""

    difference: float
    by_seed: list[float]
    interval: tuple[float, float] | None
    verdict: Verdict
    reason: str | None = None
    limited_by: Literal["seeds", "boards"] | None = None


def estimate(
    differences: Differences,
    groups: Sequence[str],
    comparisons: int = 1,
    higher_is_better: bool = True,
    limit: float = 1,
    scored: str = "test samples",
) -> Estimate:
    """The mean paired difference between two variants, with its interval and verdict.

    A jackknife leaves out each sample and each seed in turn. Each share of the
    variance gets the t quantile of its own sample size. A percentile bootstrap has no such
    allowance, and is wrong too often with three seeds or when a few large samples decide the score.

    Args:
        differences: Gives the differences on any selection of the samples.
        groups: For each sample, the object that it shows. Those of one group leave together.
        comparisons: How many intervals must hold at once.
        higher_is_better: Which way the score improves.
        limit: The largest difference that there can be.
        scored: What to call the samples, if there are too few.
    """
    names, group_of = np.unique(groups, return_inverse=True)
    by_seed = differences(np.ones((1, len(groups))))[:, 0]
    mean, seeds = float(by_seed.mean()), len(by_seed)
    if reason := _too_few(seeds, len(names), scored):
        return Estimate(mean, by_seed.tolist(), None, "no verdict", reason)

    from_samples, freedom = _sample_variance(differences, group_of % MAX_RESAMPLES)
    from_seeds = by_seed.var(ddof=1) / seeds
    quantiles = stdtrit([freedom, seeds - 1], 1 - ERROR_RATE / comparisons / 2)
    shares = quantiles**2 * [from_samples, from_seeds]
    reach = float(np.sqrt(shares.sum()))
    gain = mean if higher_is_better else -mean
    verdict: Verdict = (
        "better" if gain > reach else "worse" if gain < -reach else "not distinguishable"
    )
    interval = max(mean - reach, -limit), min(mean + reach, limit)
    return Estimate(
        mean, by_seed.tolist(), interval, verdict, None, "seeds" if shares.argmax() else "boards"
    )


def _sample_variance(differences: Differences, group_of: np.ndarray) -> tuple[float, float]:
    """The variance and its degrees of freedom, which are few if a few samples make most of it."""
    count = group_of.max() + 1
    kept = np.arange(count)[:, None] != group_of
    without = differences(kept.astype(float)).mean(0)
    squares = np.nan_to_num(without - np.nanmean(without)) ** 2
    freedom = 2 * squares.sum() ** 2 / (squares**2).sum() if squares.any() else np.inf
    return squares.sum() * (count - 1) / count, min(freedom, count - 1)


def _too_few(seeds: int, samples: int, scored: str) -> str | None:
    reasons = []
    if seeds < MIN_SEEDS:
        reasons.append(
            f"Too few seeds: {seeds} finished, and a verdict needs {MIN_SEEDS} (seeds=[0,1,2])."
        )
    if samples < MIN_SAMPLES:
        reasons.append(
            f"Too few {scored}: {samples}, and a verdict needs {MIN_SAMPLES} "
            "(folds=5 tests on all of them)."
        )
    return " ".join(reasons) or None
