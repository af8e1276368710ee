"""report.html: one file that needs nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from fusion.reporting import plots, tables
from fusion.reporting.formats import FORMATS, Table
from fusion.reporting.gallery import Gallery
from fusion.reporting.helped import helped_table
from fusion.reporting.paper import paper_table
from fusion.reporting.pictures import ERROR_COLOURS
from fusion.reporting.plots import Plot
from fusion.reporting.probes import Probes
from fusion.reporting.results import Results, VariantResult
from fusion.reporting.summary import Summary, VariantSummary
from fusion.reporting.templates import template
from fusion.runs.record import Run

DETAILED = 24
"""How many variants, the best on validation, get plots and pictures. Tables hold all."""
MAX_INTERVALS = 60
PROBE_PANELS = {
    "An input removed, or taken from another sample": ("removed", "shuffled"),
    "Misalignment, in frame pixels": ("shifted",),
    "Noise, in each channel's standard deviations": ("noise",),
    "A range of bands masked": ("masked",),
    "The same range, estimated from the other bands": ("rebuilt",),
}


@dataclass(frozen=True)
class Page:
    """A study's page, and the tables and plots that are also saved as files."""

    html: str
    tables: list[Table]
    plots: list[Plot]


def make_page(
    results: Results, summary: Summary, gallery: Gallery, problems: Sequence[str]
) -> Page:
    """A study's page, with the tables and plots that it holds.

    Args:
        results: The study.
        summary: Its summary.
        gallery: Its pictures.
        problems: Why some pictures, speeds or references are missing.
    """
    detailed = summary.variants[:DETAILED]
    colours = plots.colours_for([variant.name for variant in detailed])
    with plots.styled():
        drawn = _plots(results, summary, colours)
        probes = {
            variant.name: (variant.probes, list(_probe_plots(variant.probes, number)))
            for number, variant in enumerate(detailed, 1)
            if variant.probes
        }
    listed = _tables(results, summary, gallery)

    html = template(Path(__file__).with_name("page.html")).render(
        summary=summary,
        results=results,
        metric=results.task.headline_name,
        plots=drawn,
        probes=probes,
        tables=listed,
        colours=colours,
        confusions={v.name: _confusion(results.variants[v.name]) for v in detailed},
        gallery=gallery,
        problems=problems,
        error_legend=ERROR_COLOURS,
        legend=results.task.drawing.legend(),
        formats=FORMATS,
        version=version("pcb-fusion"),
    )
    every_plot = [*drawn.values(), *(own for _, own in probes.values())]
    return Page(
        html,
        [table for own in listed.values() for table in own],
        [plot for own in every_plot for plot in own],
    )


def _tables(results: Results, summary: Summary, gallery: Gallery) -> dict[str, list[Table]]:
    found = {"comparisons": tables.comparison_tables(results, summary)}
    if summary.variants:
        probes = tables.probe_table(summary)
        found |= {
            "variants": [tables.variant_table(results, summary)],
            "paper": [paper_table({summary.study: summary}, list(results.manifest.baselines))],
            "references": [tables.reference_table(summary)] if summary.references else [],
            "helped": [helped_table(gallery.helped, results.task.classes)]
            if gallery.helped
            else [],
            "classes": list(tables.class_tables(summary)),
            "published": list(tables.published_tables(results, summary)),
            "costs": [tables.cost_table(summary)],
            "probes": [probes] if probes.rows else [],
        }
    return found


def _plots(results: Results, summary: Summary, colours: dict[str, str]) -> dict[str, list[Plot]]:
    task, detailed = results.task, summary.variants[:DETAILED]
    measured = [c for c in summary.comparisons if c.difference is not None][:MAX_INTERVALS]
    found = {"intervals": [plots.intervals(measured, task.headline_name)] if measured else []}

    score = f"{summary.split} {task.headline_name}"
    shares = _by_label_share(results, summary)
    found["labels"] = [plots.against_share(shares, score)] if shares else []
    found["costs"] = [
        plots.against_cost(detailed, cost, label, score, colours)
        for cost, label in (("pixels_per_second", "pixels a second"), ("parameters", "parameters"))
        if any(getattr(variant, cost) for variant in detailed)
    ]
    found["curves"] = []
    columns = {f"val_{task.headline}": f"validation {task.headline_name}", "loss": "training loss"}
    for column, label in columns.items():
        histories = _histories(results, detailed, column)
        if any(histories.values()):
            found["curves"].append(plots.curves(histories, column, label, colours))
    return found


def _by_label_share(results: Results, summary: Summary) -> dict[str, np.ndarray]:
    """Each method's (share, mean, deviation) rows, if the study varies the share of labels."""
    if len({variant.label_share for variant in results.variants.values()}) < 2:
        return {}
    scores = {variant.name: variant.test[summary.metric] for variant in summary.variants}
    rows: dict[str, list[tuple[float, float, float]]] = {}
    for name, variant in results.variants.items():
        if score := scores[name]:
            rows.setdefault(variant.method, []).append(
                (variant.label_share, score.mean, score.sd or 0)
            )
    return {method: np.array(sorted(own)) for method, own in rows.items()}


def _histories(
    results: Results, variants: Sequence[VariantSummary], column: str
) -> dict[str, list[np.ndarray]]:
    def curve(run: Run) -> np.ndarray:
        rows = [(row["step"], row[column]) for row in run.history() if column in row]
        rows = [row for row in rows if np.isfinite(row[1])]
        return np.array(rows, float).reshape(-1, 2) + np.array([run.record.inherited_steps, 0])

    return {
        variant.name: [
            rows for result in results.variants[variant.name].runs if len(rows := curve(result.run))
        ]
        for variant in variants
    }


def _probe_plots(probes: Probes, number: int) -> Iterator[Plot]:
    for title, kinds in PROBE_PANELS.items():
        if chosen := [probe for probe in probes.probes if probe.kind in kinds]:
            yield plots.probe_bars(probes, chosen, f"probes-{number}-{kinds[0]}", title)


def _confusion(variant: VariantResult) -> list[list[int]] | None:
    """The confusion matrix of all seeds together."""
    matrices = [scores.confusion for scores in variant.by_seed.values()]
    return None if matrices[0] is None else np.sum(np.array(matrices), axis=0).tolist()
