"""The tables of a report."""

from collections.abc import Iterator, Sequence

from fusion.reporting.comparisons import Comparison
from fusion.reporting.formats import Cell, Table
from fusion.reporting.manifest import RUNS, Published
from fusion.reporting.results import Results
from fusion.reporting.summary import Summary

METRIC_NAMES = {
    **{"iou": "IoU", "f1": "F1", "macro_f1": "macro F1", "auroc": "AUROC"},
    **{"map50": "mAP50", "map75": "mAP75", "ap": "AP50:95", "ap50": "AP50", "ap75": "AP75"},
    **{"pooled_ap33": "pooled AP33", "f1_33": "F1 at IoU 0.33"},
}


def run_table(results: Results) -> Table:
    """results.csv: a row for each finished run."""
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
    title = f"Differences in test {results.task.headline_name}"
    return [
        _comparison_table("comparisons", title, summary.comparisons),
        *(
            _comparison_table(f"comparisons-{i}", f"Against the labels drawn on {grid}", own)
            for i, (grid, own) in enumerate(summary.other_labels.items(), 2)
        ),
    ] * bool(summary.comparisons)


def _comparison_table(name: str, title: str, comparisons: Sequence[Comparison]) -> Table:
    header = ["variant", "baseline", "verdict", "difference", "low", "high", "seeds", "boards"]
    rows: list[list[Cell]] = []
    for c in comparisons:
        figures = [c.difference, *(c.interval or (None, None)), len(c.by_seed), c.boards]
        rows.append([c.variant, c.baseline, c.verdict, *figures])
    return Table(name, title, header, rows)


def variant_table(results: Results, summary: Summary) -> Table:
    metric = results.task.headline_name
    _, *others = summary.variants[0].test
    header = ["variant", "rank", f"validation {metric}", f"test {metric}"]
    header += [f"{metric}, {grid} labels" for grid in summary.other_labels]
    header += [*(METRIC_NAMES.get(key, key) for key in others), "seeds"]
    rows: list[list[Cell]] = []
    for variant in summary.variants:
        headline, *rest = variant.test.values()
        by_grid = [variant.other_labels.get(grid) for grid in summary.other_labels]
        rows.append(
            [variant.name, variant.rank, variant.val, headline, *by_grid, *rest, len(variant.seeds)]
        )
    return Table("variants", "Mean ± standard deviation over seeds", header, rows)


def class_tables(summary: Summary) -> Iterator[Table]:
    for metric, classes in summary.variants[0].per_class.items():
        rows: list[list[Cell]] = [[v.name, *v.per_class[metric].values()] for v in summary.variants]
        title = f"Test {METRIC_NAMES.get(metric, metric)} by class"
        yield Table(f"classes-{metric}", title, ["variant", *classes], rows)


def cost_table(summary: Summary) -> Table:
    rows: list[list[Cell]] = []
    for v in summary.variants:
        speed = v.pixels_per_second and int(float(f"{v.pixels_per_second:.3g}"))
        rows.append([v.name, v.parameters, speed, v.steps, v.train_seconds])
    header = ["variant", "parameters", "pixels a second", "steps", "training, s"]
    return Table("costs", "Size and speed", header, rows, decimals=1)


def probe_table(summary: Summary) -> Table:
    rows: list[list[Cell]] = [
        [variant.name, probe.title, probe.score, probe.score - variant.probes.undisturbed]
        for variant in summary.variants
        if variant.probes
        for probe in variant.probes.probes
    ]
    return Table("probes", "Every probe", ["variant", "probe", "score", "change"], rows)


def published_tables(results: Results, summary: Summary) -> Iterator[Table]:
    """The paper's tables for the label set in use, or else for its first."""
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
            rows.append([name, METRIC_NAMES.get(metric, metric), *pairs])
    return rows
