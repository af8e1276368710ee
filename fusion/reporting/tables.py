"""The tables of a report."""

from collections.abc import Iterator, Sequence

from fusion.reporting.comparisons import Comparison
from fusion.reporting.formats import Cell, Table
from fusion.reporting.manifest import RUNS, Published
from fusion.reporting.names import class_score_name, score_name
from fusion.reporting.results import Results
from fusion.reporting.summary import Summary


def run_table(results: Results) -> Table:
    """results.csv: a row for each finished run.

    Args:
        results: The study.
    """
    task, records = results.task, list[dict[str, Cell]]()
    for result in results.runs:
        entry, outcome = result.entry, result.run.outcome
        record: dict[str, Cell] = {"variant": entry.variant, "seed": entry.seed}
        record |= {} if entry.fold is None else {"fold": entry.fold}
        record |= result.test.figures()
        record[f"val_{task.headline}"] = getattr(result.val, task.headline, None)
        for grid, scores in result.test.other_labels.items():
            record[f"{task.headline}_labels_{grid}"] = getattr(scores, task.headline)
        for metric, by_class in result.test.class_figures().items():
            record |= {f"{metric}_{name}": value for name, value in by_class.items()}
        record |= {"steps": result.steps, "parameters": outcome.parameters}
        records.append(record | {"seconds": outcome.seconds, "run": f"{RUNS}/{entry.run}"})
    header = list(dict.fromkeys(["variant", "seed", *(key for own in records for key in own)]))
    return Table("results", "Runs", header, [[own.get(key) for key in header] for own in records])


def comparison_tables(results: Results, summary: Summary) -> list[Table]:
    """The differences and their intervals, against each set of labels.

    Args:
        results: The study.
        summary: Its summary.
    """
    if not summary.comparisons:
        return []
    title = f"Differences in {summary.split} {results.task.headline_name}"
    return [
        _comparison_table("comparisons", title, summary.comparisons, summary),
        *(
            _comparison_table(
                f"comparisons-{i}", f"Against the labels drawn on {grid}", own, summary
            )
            for i, (grid, own) in enumerate(summary.other_labels.items(), 2)
        ),
    ]


def _comparison_table(
    name: str, title: str, comparisons: Sequence[Comparison], summary: Summary
) -> Table:
    header = ["variant", "baseline", "verdict", "difference", "low", "high", "seeds", summary.unit]
    rows: list[list[Cell]] = []
    for c in comparisons:
        figures = [c.difference, *(c.interval or (None, None)), len(c.by_seed), c.boards]
        rows.append([c.variant, c.baseline, c.verdict, *figures])
    return Table(name, title, header, rows, note=summary.caveat)


def variant_table(results: Results, summary: Summary) -> Table:
    """Every overall score of every variant, the best on validation first.

    Args:
        results: The study.
        summary: Its summary.
    """
    metric = results.task.headline_name
    _, *others = dict.fromkeys(key for variant in summary.variants for key in variant.test)
    header = ["variant", "rank", f"validation {metric}", f"{summary.split} {metric}"]
    header += [f"{metric}, {grid} labels" for grid in summary.other_labels]
    header += [*(score_name(key, results.task.scores_type) for key in others), "seeds"]
    rows: list[list[Cell]] = []
    for variant in summary.variants:
        headline, *rest = map(variant.test.get, (summary.metric, *others))
        by_grid = [variant.other_labels.get(grid) for grid in summary.other_labels]
        rows.append(
            [variant.name, variant.rank, variant.val, headline, *by_grid, *rest, len(variant.seeds)]
        )
    title = "Mean ± standard deviation over seeds"
    return Table("variants", title, header, rows, note=summary.caveat)


def reference_table(summary: Summary) -> Table:
    """Each single-modality baseline beside its per-pixel reference.

    Args:
        summary: A study's summary.
    """
    rows: list[list[Cell]] = []
    for own in summary.references:
        finding = "unknown" if own.score is None else "weak" if own.is_better else "fair"
        rows.append([own.baseline, own.baseline_score, own.score, finding])
    title = f"{summary.split.capitalize()} {summary.scores[summary.metric].name}"
    return Table("references", title, ["baseline", "its score", "reference", "finding"], rows)


def class_tables(summary: Summary) -> Iterator[Table]:
    """A table for each score that the classes have.

    Args:
        summary: A study's summary.
    """
    for metric, classes in summary.variants[0].per_class.items():
        rows: list[list[Cell]] = [[v.name, *v.per_class[metric].values()] for v in summary.variants]
        title = f"{summary.split.capitalize()} {class_score_name(metric)} by class"
        yield Table(f"classes-{metric}", title, ["variant", *classes], rows, note=summary.caveat)


def cost_table(summary: Summary) -> Table:
    """Each variant's size, speed and training time.

    Args:
        summary: A study's summary.
    """
    rows: list[list[Cell]] = []
    for v in summary.variants:
        speed = v.pixels_per_second and int(float(f"{v.pixels_per_second:.3g}"))
        rows.append([v.name, v.parameters, speed, v.steps, v.train_seconds])
    header = ["variant", "parameters", "pixels a second", "steps", "training, s"]
    return Table("costs", "Size and speed", header, rows, decimals=1)


def probe_table(summary: Summary) -> Table:
    """Every probe of every probed variant.

    Args:
        summary: A study's summary.
    """
    rows: list[list[Cell]] = [
        [variant.name, probe.title, probe.score, probe.score - variant.probes.undisturbed]
        for variant in summary.variants
        if variant.probes
        for probe in variant.probes.probes
    ]
    return Table("probes", "Every probe", ["variant", "probe", "score", "change"], rows)


def published_tables(results: Results, summary: Summary) -> Iterator[Table]:
    """The paper's tables for the label set in use, or else for its first.

    Args:
        results: The study.
        summary: Its summary.
    """
    published, label_set = results.manifest.published, results.runs[0].test.label_set
    wanted = [table for table in published if table.labels == label_set]
    wanted = wanted or [table for table in published if table.labels == published[0].labels]
    for number, table in enumerate(wanted, 1):
        if rows := _beside_ours(table, summary):
            header = [f"{name}, {whose}" for name in table.classes for whose in ("ours", "paper")]
            yield Table(f"paper-{number}", table.title, ["variant", "metric", *header], rows, 2)


def _beside_ours(table: Published, summary: Summary) -> list[list[Cell]]:
    ours = {variant.name: variant.per_class for variant in summary.variants}
    if not ours.keys() & table.rows.keys():
        return []
    rows: list[list[Cell]] = []
    for name, metrics in table.rows.items():
        for metric, theirs in metrics.items():
            own = {k.lower(): v for k, v in ours.get(name, {}).get(metric, {}).items()}
            means = [found.mean if (found := own.get(c.lower())) else None for c in table.classes]
            pairs = [cell for pair in zip(means, theirs, strict=True) for cell in pair]
            rows.append([name, class_score_name(metric), *pairs])
    return rows
