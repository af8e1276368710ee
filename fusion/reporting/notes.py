"""What a reader must know beside a study's answer."""

from collections.abc import Iterator, Mapping, Sequence

from fusion.reporting.comparisons import Comparison
from fusion.reporting.references import Reference
from fusion.reporting.results import Results, VariantResult
from fusion.reporting.wording import RELATIONS, listed


def notes_on(results: Results) -> Iterator[str]:
    """Unequal budgets, unequal test data, and classes that were not scored.

    Args:
        results: The study.
    """
    variants, baselines, unit = results.variants, results.manifest.baselines, results.manifest.unit
    if results.split != "test":
        yield f"The folds come from the training pool. The store's test {unit} were not scored."
    unequal = [
        name
        for name, variant in variants.items()
        for other in baselines[name]
        if other in variants and variant.runs[0].budget != variants[other].runs[0].budget
    ]
    if unequal:
        yield (
            "The steps, batch or crop differ from the baseline's for "
            f"{listed(dict.fromkeys(unequal))}, so the budgets are not equal."
        )
    if not results.is_comparable:
        yield f"The variants differ in their {unit} or labels, so not all scores can be compared."
    if absent := [name for v in variants.values() for name in _absent_classes(v)]:
        yield (
            f"None of the {results.split} {unit} holds {listed(dict.fromkeys(absent))}: "
            "undefined, and left out of the mean."
        )


def weak_baselines(references: Sequence[Reference]) -> Iterator[str]:
    """A sentence for each baseline that loses to its per-pixel reference.

    Args:
        references: A study's references.
    """
    for own in references:
        if own.is_better:
            outcomes = [
                f" {c.variant} is {RELATIONS[c.verdict]} that model ({c.difference:+.3f})."
                for c in own.comparisons
                if c.verdict in RELATIONS
            ]
            yield (
                f"{own.baseline} is a weak baseline: it scores {own.baseline_score:.3f}, and a "
                f"simple per-pixel model {own.score:.3f}.{''.join(outcomes)} "
                "Train for longer, or give it a better encoder."
            )


def disagreements(
    main: Sequence[Comparison], others: Mapping[str, list[Comparison]]
) -> Iterator[str]:
    """A sentence for each verdict that changes with the labels of another grid.

    Args:
        main: A study's comparisons.
        others: The same comparisons, by the grid that their labels were drawn on.
    """
    for grid, comparisons in others.items():
        for first, other in zip(main, comparisons, strict=True):
            if other.verdict not in (first.verdict, "no verdict"):
                yield (
                    f"Against the labels drawn on {grid}, {other.variant} is "
                    f"{RELATIONS[other.verdict]} {other.baseline}."
                )


def _absent_classes(variant: VariantResult) -> list[str]:
    first = next(iter(next(iter(variant.by_seed.values())).class_figures().values()), {})
    return [name for name, value in first.items() if value is None]
