"""The report of `fusion features`, with the paper's box plots, and its table of importances."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from fusion.feature_study.findings import FeatureSummary, Finding
from fusion.feature_study.maps import ComponentMap
from fusion.reporting import plots
from fusion.reporting.formats import FORMATS, Cell, Table, as_csv
from fusion.reporting.templates import template
from registry.feature import KINDS, Column

LISTED = 20
PAPER_KINDS, PAPER_SIZE = ["colour", "texture", "shape"], 25
COLOURS = plots.colours_for(KINDS)


def importance_table(columns: Sequence[Column], findings: Sequence[Finding]) -> str:
    rows: list[list[Cell]] = [
        [own.summary.size, column.name, column.family, column.kind, float(gini), float(shuffled)]
        for own in findings
        for column, gini, shuffled in zip(columns, own.gini, own.shuffled.mean(0), strict=True)
    ]
    return as_csv(Table("", "", ["size", "feature", "family", "kind", "gini", "permutation"], rows))


def make_page(
    summary: FeatureSummary,
    columns: Sequence[Column],
    findings: Sequence[Finding],
    best: Finding,
    drawn: ComponentMap,
) -> str:
    with plots.styled():
        boxes = _box_plots(columns, findings, best)
    has_papers_kinds = set(PAPER_KINDS) <= set(summary.kinds_by_gini)
    orders = {"Gini importance": summary.kinds_by_gini, "prediction": summary.kinds_by_prediction}
    claims = {
        f"Colour before texture before shape, by {way}": (
            [kind for kind in order if kind in PAPER_KINDS] == PAPER_KINDS
        )
        for way, order in orders.items()
        if has_papers_kinds
    }
    if len(findings) > 1 and any(own.size == PAPER_SIZE for own in summary.sizes):
        claims[f"Windows of {PAPER_SIZE} px are best"] = summary.best_size == PAPER_SIZE
    return template(Path(__file__).with_name("features.html")).render(
        summary=summary,
        best=best.summary,
        claims=claims,
        skill=[
            _skill_table(summary, "pixel_auc", "Pixel AUC"),
            _skill_table(summary, "window_r2", "Window R²"),
        ],
        top=_top_table(columns, best),
        plots=boxes,
        drawn=drawn,
        colours={kind: COLOURS[kind] for kind in summary.kinds_by_gini},
        formats=FORMATS,
        version=version("pcb-fusion"),
    )


def _skill_table(summary: FeatureSummary, score: str, title: str) -> Table:
    rows: list[list[Cell]] = [
        [f"{own.size} px", *(getattr(skill, score) for skill in own.skill.values())]
        for own in summary.sizes
    ]
    return Table(score, f"{title} on held-out boards", ["window", *summary.sizes[0].skill], rows)


def _top_table(columns: Sequence[Column], best: Finding) -> Table:
    shuffled = best.shuffled.mean(0)
    ranks = np.argsort(np.argsort(-shuffled, kind="stable")) + 1
    rows: list[list[Cell]] = [
        [columns[i].name, columns[i].kind, 1e3 * best.gini[i], 1e3 * shuffled[i], int(ranks[i])]
        for i in np.argsort(-best.gini, kind="stable")[:LISTED]
    ]
    header = ["feature", "kind", "Gini × 1,000", "permutation × 1,000", "rank by permutation"]
    return Table("top", f"The top features at {best.summary.size} px", header, rows)


def _box_plots(
    columns: Sequence[Column], findings: Sequence[Finding], best: Finding
) -> dict[str, list[plots.Plot]]:
    kinds = {column.kind: column.kind for column in columns}
    kinds |= {name: c.kind for c in columns for name in (c.family, c.name)}

    def boxes(title: str, label: str, groups: Mapping[str, np.ndarray]) -> plots.Plot:
        colours = [COLOURS.get(kinds.get(name, ""), plots.FAINT) for name in groups]
        return plots.boxes(groups, colours, title, label)

    def by(field: str) -> list[plots.Plot]:
        owners = np.array([getattr(column, field) for column in columns])
        names = sorted(
            dict.fromkeys(owners.tolist()), key=lambda n: -np.median(best.gini[owners == n])
        )
        return [
            boxes(f"{label} by {field}", label, {name: values[owners == name] for name in names})
            for label, values in measures.items()
        ]

    gini, shuffled = "Gini importance", "Permutation importance"
    measures = {gini: best.gini, shuffled: best.shuffled.mean(0)}
    sizes = {f"{own.summary.size} px": own.gini for own in findings}
    few = {columns[index].name: best.shuffled[:, index] for index in best.few}
    return {
        "sizes": [boxes(f"{gini} by window size", gini, sizes)],
        "kinds": [*by("kind"), *by("family")],
        "few": [boxes("The best few, over the held-out boards", shuffled, few)],
    }
