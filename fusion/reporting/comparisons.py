"""Each variant against its baselines, paired by seed and sample."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel

from fusion.reporting.names import is_share
from fusion.reporting.results import Results, VariantResult
from fusion.reporting.statistics import Verdict, estimate
from fusion.tasks.scores import Scores


class Comparison(BaseModel):
    """One variant against one baseline. `difference` is the variant's score less the baseline's."""

    variant: str
    baseline: str
    verdict: Verdict = "no verdict"
    difference: float | None = None
    interval: tuple[float, float] | None = None
    """Holds for all of the study's comparisons at once, at 95%."""
    by_seed: list[float] = []
    boards: int = 0
    """How many separate samples, or regions of a scene, were scored."""
    reason: str | None = None
    limited_by: Literal["seeds", "boards"] | None = None
    """Which of the two makes most of the interval's width."""


def compare_all(results: Results, grid: str | None = None) -> list[Comparison]:
    """Every comparison that a study asks for.

    Args:
        results: The study.
        grid: Compare against the labels that were drawn on this modality's grid.
    """
    comparisons = []
    for name, other in _pairs(results):
        first, second = results.variants.get(name), results.variants.get(other)
        if first is None or second is None:
            reason = f"{other if first else name} has no finished run."
        elif not (reason := first.unlike(second, grid)):
            ours, theirs = (v.against_labels(grid) if grid else v.by_seed for v in (first, second))
            comparisons.append(compare_scores(results, first, ours, other, theirs))
            continue
        comparisons.append(Comparison(variant=name, baseline=other, reason=reason))
    return comparisons


def compare_scores(
    results: Results,
    variant: VariantResult,
    ours: Mapping[int, Scores],
    baseline: str,
    theirs: Mapping[int, Scores],
) -> Comparison:
    """One comparison, with an interval as wide as the study's others.

    Args:
        results: The study.
        variant: What is compared.
        ours: Its scores, by seed.
        baseline: The name of what it is compared with.
        theirs: That one's scores on the same samples, by seed.
    """
    samples, task = list(variant.sample_scores), results.task

    def differences(counts: np.ndarray) -> np.ndarray:
        return np.array(
            [
                variant.resampled(ours[seed], samples, counts)
                - variant.resampled(theirs[seed], samples, counts)
                for seed in ours
                if seed in theirs
            ]
        )

    groups = [results.manifest.groups[sample] for sample in samples]
    found = estimate(
        differences,
        groups,
        len(_pairs(results)),
        results.higher_is_better,
        limit=1 if is_share(task.headline, task.scores_type) else np.inf,
        scored=f"{results.split} {results.manifest.unit}",
    )
    return Comparison(variant=variant.name, baseline=baseline, boards=len({*groups}), **vars(found))


def _pairs(results: Results) -> list[tuple[str, str]]:
    baselines = results.manifest.baselines
    return [(name, other) for name, others in baselines.items() for other in others]
