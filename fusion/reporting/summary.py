"""summary.json: the verdicts, and every variant's scores over seeds."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping

from pydantic import BaseModel

from fusion.reporting import wording
from fusion.reporting.comparisons import Comparison, compare_all
from fusion.reporting.manifest import Entry, failure_of
from fusion.reporting.probes import Probes, read_probes
from fusion.reporting.results import Results, VariantResult
from fusion.reporting.statistics import ERROR_RATE


class Spread(BaseModel):
    mean: float
    sd: float | None
    """The sample standard deviation over seeds."""


class VariantSummary(BaseModel):
    name: str
    rank: int | None = None
    """By the validation score."""
    seeds: list[int]
    boards: int
    val: Spread | None
    test: dict[str, Spread | None]
    per_class: dict[str, dict[str, Spread | None]]
    """By metric and class."""
    other_labels: dict[str, Spread | None]
    steps: int
    parameters: int
    train_seconds: float
    pixels_per_second: float | None
    probes: Probes | None


class Failure(BaseModel):
    entry: Entry
    error: str


class Summary(BaseModel):
    format_version: int = 1
    study: str
    simulated: bool
    question: str
    answer: str
    metric: str
    higher_is_better: bool = True
    confidence: float = 1 - ERROR_RATE
    comparisons: list[Comparison]
    other_labels: dict[str, list[Comparison]]
    """The same comparisons against the labels drawn on another modality's grid."""
    variants: list[VariantSummary]
    failures: list[Failure]
    unfinished: list[Entry]
    notes: list[str]


def summarise(results: Results, speeds: Mapping[str, float]) -> Summary:
    variants = [_variant(results.variants[name], speeds.get(name)) for name in ranked(results)]
    for rank, variant in enumerate(variants, 1):
        variant.rank = rank if variant.val else None
    comparisons = compare_all(results)
    grids = dict.fromkeys(grid for v in results.variants.values() for grid in v.other_grids)
    other_labels = {grid: compare_all(results, grid) for grid in grids}

    errors = {entry: failure_of(results.folder, entry) for entry in results.manifest.entries}
    return Summary(
        study=results.manifest.name,
        simulated=results.manifest.simulated,
        question=wording.question(comparisons),
        answer=wording.answer(comparisons),
        metric=results.task.headline,
        higher_is_better=results.higher_is_better,
        comparisons=comparisons,
        other_labels=other_labels,
        variants=variants,
        failures=[Failure(entry=entry, error=error) for entry, error in errors.items() if error],
        unfinished=[entry for entry in results.unfinished if not errors[entry]],
        notes=[
            *_notes(results),
            *wording.advice(comparisons),
            *_disagreements(comparisons, other_labels),
        ],
    )


def ranked(results: Results) -> list[str]:
    """Best first on validation. Test scores choose nothing."""
    scores = {name: _validation(variant) for name, variant in results.variants.items()}
    sign = -1 if results.higher_is_better else 1
    places = {name: sign * own.mean if own else math.inf for name, own in scores.items()}
    return sorted(places, key=places.__getitem__)


def spread(values: Iterable[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    sd = statistics.stdev(known) if len(known) > 1 else None
    return Spread(mean=statistics.fmean(known), sd=sd)


def _validation(variant: VariantResult) -> Spread | None:
    by_seed: dict[int, list[float]] = {}
    for run in variant.runs:
        score = getattr(run.val, variant.task.headline, None)
        if score is not None:
            by_seed.setdefault(run.entry.seed, []).append(score)
    return spread(map(statistics.fmean, by_seed.values()))


def _variant(variant: VariantResult, speed: float | None) -> VariantSummary:
    task, runs, scores = variant.task, variant.runs, variant.by_seed.values()
    overall, by_class = [own.figures() for own in scores], [own.class_figures() for own in scores]
    return VariantSummary(
        name=variant.name,
        seeds=list(variant.by_seed),
        boards=len(variant.boards),
        val=_validation(variant),
        test={key: spread(own[key] for own in overall) for key in (task.headline, *overall[0])},
        per_class={
            metric: {name: spread(own[metric][name] for own in by_class) for name in names}
            for metric, names in by_class[0].items()
        },
        other_labels={
            grid: spread(getattr(s, task.headline) for s in variant.against_labels(grid).values())
            for grid in variant.other_grids
        },
        steps=max(run.steps for run in runs),
        parameters=runs[0].run.outcome.parameters,
        train_seconds=statistics.fmean(run.run.outcome.seconds for run in runs),
        pixels_per_second=speed,
        probes=next(filter(None, (read_probes(run.run) for run in runs)), None),
    )


def _notes(results: Results) -> Iterator[str]:
    variants, baselines = results.variants, results.manifest.baselines
    unequal = [
        name
        for name, variant in variants.items()
        for other in baselines[name]
        if other in variants and variant.runs[0].budget != variants[other].runs[0].budget
    ]
    if unequal:
        yield (
            "The steps, batch or crop differ from the baseline's for "
            f"{wording.listed(dict.fromkeys(unequal))}, so the budgets are not equal."
        )
    if len({(frozenset(v.boards), v.labels) for v in variants.values()}) > 1:
        yield "The variants differ in their boards or labels, so not all scores can be compared."
    absent = [name for v in variants.values() for name in _absent_classes(v)]
    if absent:
        yield (
            f"No test board holds {wording.listed(dict.fromkeys(absent))}: "
            "undefined, and left out of the mean."
        )


def _absent_classes(variant: VariantResult) -> list[str]:
    first = next(iter(next(iter(variant.by_seed.values())).class_figures().values()), {})
    return [name for name, value in first.items() if value is None]


def _disagreements(main: list[Comparison], others: Mapping[str, list[Comparison]]) -> Iterator[str]:
    for grid, comparisons in others.items():
        for first, other in zip(main, comparisons, strict=True):
            if other.verdict not in (first.verdict, "no verdict"):
                yield (
                    f"Against the labels drawn on {grid}, {other.variant} is "
                    f"{wording.RELATIONS[other.verdict]} {other.baseline}."
                )
