"""Is a difference more than the luck of seeds and test boards? docs/studies.md has the method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

ERROR_RATE = 0.05
"""The chance of any wrong verdict in a study where no variant truly differs."""
DRAWS = 2000
MIN_SEEDS = 3
MIN_BOARDS = 8

Verdict = Literal["better", "worse", "not distinguishable", "no verdict"]
Differences = Callable[[np.ndarray], np.ndarray]
"""From (draws, boards) counts to the (seeds, draws) differences in score between two variants."""


@dataclass(frozen=True)
class Estimate:
    difference: float
    by_seed: list[float]
    interval: tuple[float, float] | None
    verdict: Verdict
    reason: str | None = None


def estimate(differences: Differences, groups: Sequence[str], comparisons: int = 1) -> Estimate:
    """The mean paired difference. `groups` has, for each test board, the physical board it shows.

    Boards are resampled whole. The seeds' share needs no draws, as the variance of their resampled
    mean is known. Each share gets the t quantile of its own sample size, which a percentile
    interval ignores: with three seeds that one is wrong several times too often.
    """
    names, group_of = np.unique(groups, return_inverse=True)
    by_seed = differences(np.ones((1, len(groups))))[:, 0]
    mean, seeds, boards = float(by_seed.mean()), len(by_seed), len(names)
    if reason := _too_few(seeds, boards):
        return Estimate(mean, by_seed.tolist(), None, "no verdict", reason)

    counts = np.random.default_rng(0).multinomial(boards, np.full(boards, 1 / boards), DRAWS)
    from_boards = np.nanvar(differences(counts[:, group_of]).mean(0)) * boards / (boards - 1)
    from_seeds = by_seed.var(ddof=1) / seeds

    level = 1 - ERROR_RATE / comparisons / 2
    quantiles = stdtrit([boards - 1, seeds - 1], level)
    reach = float(np.sqrt(quantiles**2 @ [from_boards, from_seeds]))
    verdict: Verdict = (
        "better" if mean > reach else "worse" if mean < -reach else "not distinguishable"
    )
    return Estimate(mean, by_seed.tolist(), (mean - reach, mean + reach), verdict)


def _too_few(seeds: int, boards: int) -> str | None:
    reasons = []
    if seeds < MIN_SEEDS:
        reasons.append(
            f"Too few seeds: {seeds} finished, and a verdict needs {MIN_SEEDS} (seeds=[0,1,2])."
        )
    if boards < MIN_BOARDS:
        reasons.append(
            f"Too few test boards: {boards}, and a verdict needs {MIN_BOARDS} "
            "(folds=5 tests on every board)."
        )
    return " ".join(reasons) or None
