"""summary.json: the verdicts, and every variant's scores over seeds."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from pydantic import BaseModel

from fusion.reporting import wording
from fusion.reporting.comparisons import Comparison, compare_all
from fusion.reporting.formats import Spread
from fusion.reporting.manifest import Entry, failure_of
from fusion.reporting.names import class_score_name, is_share, score_name
from fusion.reporting.notes import disagreements, notes_on, weak_baselines
from fusion.reporting.probes import Probes, read_probes
from fusion.reporting.references import Reference, decisive
from fusion.reporting.results import Results, VariantResult
from fusion.reporting.statistics import ERROR_RATE
from registry import FusionError

FORMAT_VERSION = 1


class ScoreKind(BaseModel):
    """How to read one of a study's scores."""

    name: str
    higher_is_better: bool | None = True
    """None if its metric does not say."""
    is_share: bool = True
    is_plugin: bool = False


class VariantSummary(BaseModel):
    """One variant's scores over seeds. `test` holds those of the summary's `split`."""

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
    """A run that failed, and why."""

    entry: Entry
    error: str


class Summary(BaseModel):
    """A study's result, as summary.json holds it. docs/studies.md lists its keys."""

    format_version: int = FORMAT_VERSION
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
    split: str = "test"
    """What the variants are compared on: "test", or "cross-validation" on the training pool."""
    unit: str = "samples"
    caveat: str | None = None
    is_comparable: bool = True
    """Whether all variants were scored on the same samples and labels."""
    scores: dict[str, ScoreKind] = {}
    references: list[Reference] = []


def summarise(
    results: Results, speeds: Mapping[str, float], references: Sequence[Reference]
) -> Summary:
    """Compare a study's variants.

    Args:
        results: The study.
        speeds: Pixels a second, by variant.
        references: The per-pixel models that its single-modality baselines should beat.
    """
    variants = [_variant(results.variants[name], speeds.get(name)) for name in ranked(results)]
    for rank, variant in enumerate(variants, 1):
        variant.rank = rank if variant.val else None
    comparisons = compare_all(results)
    grids = dict.fromkeys(grid for v in results.variants.values() for grid in v.other_grids)
    other_labels = {grid: compare_all(results, grid) for grid in grids}

    question, answer = (
        wording.question(comparisons),
        wording.answer(decisive(comparisons, references)),
    )
    if _varies_only_labels(results):
        question, answer = wording.LABELS_QUESTION, wording.answer_on_labels(comparisons)
    caveat = next((run.test.caveat for run in results.runs if run.test.caveat), None)

    errors = {entry: failure_of(results.folder, entry) for entry in results.manifest.entries}
    return Summary(
        study=results.manifest.name,
        simulated=results.manifest.simulated,
        question=question,
        answer=answer,
        metric=results.task.headline,
        higher_is_better=results.higher_is_better,
        comparisons=comparisons,
        other_labels=other_labels,
        variants=variants,
        failures=[Failure(entry=entry, error=error) for entry, error in errors.items() if error],
        unfinished=[entry for entry in results.unfinished if not errors[entry]],
        notes=[
            *filter(None, [caveat]),
            *weak_baselines(references),
            *notes_on(results),
            *wording.advice(comparisons, f"{results.split} {results.manifest.unit}"),
            *disagreements(comparisons, other_labels),
        ],
        split=results.split,
        unit=results.manifest.unit,
        caveat=caveat,
        is_comparable=results.is_comparable,
        scores=_kinds(results),
        references=list(references),
    )


def ranked(results: Results) -> list[str]:
    """The variants' names, the best on validation first. Test scores choose nothing.

    Args:
        results: The study.
    """
    scores = {name: _validation(variant) for name, variant in results.variants.items()}
    sign = -1 if results.higher_is_better else 1
    places = {name: sign * own.mean if own else math.inf for name, own in scores.items()}
    return sorted(places, key=places.__getitem__)


def _spread(values: Iterable[float | None]) -> Spread | None:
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
    return _spread(map(statistics.fmean, by_seed.values()))


def _variant(variant: VariantResult, speed: float | None) -> VariantSummary:
    task, runs, scores = variant.task, variant.runs, variant.by_seed.values()
    overall, by_class = [own.figures() for own in scores], [own.class_figures() for own in scores]
    return VariantSummary(
        name=variant.name,
        seeds=list(variant.by_seed),
        boards=len(variant.scored),
        val=_validation(variant),
        test={key: _spread(own[key] for own in overall) for key in (task.headline, *overall[0])},
        per_class={
            metric: {name: _spread(own[metric][name] for own in by_class) for name in names}
            for metric, names in by_class[0].items()
        },
        other_labels={
            grid: _spread(getattr(s, task.headline) for s in variant.against_labels(grid).values())
            for grid in variant.other_grids
        },
        steps=max(run.steps for run in runs),
        parameters=runs[0].run.outcome.parameters,
        train_seconds=statistics.fmean(run.run.outcome.seconds for run in runs),
        pixels_per_second=speed,
        probes=next(filter(None, (read_probes(run.run) for run in runs)), None),
    )


def _kinds(results: Results) -> dict[str, ScoreKind]:
    own = results.task.scores_type
    kinds = {
        key: ScoreKind(
            name=class_score_name(key),
            higher_is_better=key not in own.lower_is_better,
            is_share=is_share(key, own),
        )
        for key in own.by_class
    }
    for variant in results.variants.values():
        for key in variant.runs[0].test.figures():
            direction = None
            with suppress(FusionError):  # Its plug-in is not loaded, or does not say.
                direction = variant.metrics.higher_is_better(key)
            kinds[key] = ScoreKind(
                name=score_name(key, own),
                higher_is_better=direction,
                is_share=is_share(key, own),
                is_plugin=key not in own.overall,
            )
    return kinds


def _varies_only_labels(results: Results) -> bool:
    """Whether each comparison is of a smaller share of the labels with a larger one."""
    variants = results.variants
    pairs = [
        (variants[name], variants[other])
        for name, others in results.manifest.baselines.items()
        for other in others
        if name in variants and other in variants
    ]
    return bool(pairs) and all(
        first.method == second.method and first.label_share < second.label_share
        for first, second in pairs
    )
