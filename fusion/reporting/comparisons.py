"""Each variant against its baselines, paired by seed and board."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from fusion.reporting.results import Results, VariantResult
from fusion.reporting.statistics import Verdict, estimate


class Comparison(BaseModel):
    variant: str
    baseline: str
    verdict: Verdict = "no verdict"
    difference: float | None = None
    interval: tuple[float, float] | None = None
    """Holds for all of the study's comparisons at once, at 95%."""
    by_seed: list[float] = []
    boards: int = 0
    reason: str | None = None
    limited_by: Literal["seeds", "boards"] | None = None
    """Which of the two makes most of the interval's width."""


def compare_all(results: Results, grid: str | None = None) -> list[Comparison]:
    """With a `grid`, against the labels that were drawn there."""
    baselines = results.manifest.baselines
    pairs = [(name, other) for name, others in baselines.items() for other in others]
    comparisons = []
    for name, other in pairs:
        first, second = results.variants.get(name), results.variants.get(other)
        if first is None or second is None:
            reason = f"{other if first else name} has no finished run."
        elif not (reason := _unlike(first, second, grid)):
            comparisons.append(_compare(first, second, results, grid, len(pairs)))
            continue
        comparisons.append(Comparison(variant=name, baseline=other, reason=reason))
    return comparisons


def _unlike(first: VariantResult, second: VariantResult, grid: str | None) -> str:
    if set(first.boards) != set(second.boards):
        return "They were tested on different boards."
    scored = grid is None or (grid in first.other_grids and grid in second.other_grids)
    if first.labels != second.labels or not scored:
        return "They were scored against different labels."
    return "" if first.by_seed.keys() & second.by_seed.keys() else "They share no finished seed."


def _compare(
    first: VariantResult, second: VariantResult, results: Results, grid: str | None, count: int
) -> Comparison:
    ours, theirs = (v.against_labels(grid) if grid else v.by_seed for v in (first, second))
    boards = list(first.board_scores)

    def differences(counts: np.ndarray) -> np.ndarray:
        return np.array(
            [
                first.resampled(ours[seed], boards, counts)
                - second.resampled(theirs[seed], boards, counts)
                for seed in ours
                if seed in theirs
            ]
        )

    is_share = results.task.headline in results.task.scores_type.overall
    limit = 1 if is_share else np.inf
    groups = [results.manifest.groups[board] for board in boards]
    found = estimate(differences, groups, count, results.higher_is_better, limit)
    return Comparison(
        variant=first.name, baseline=second.name, boards=len(set(groups)), **vars(found)
    )
