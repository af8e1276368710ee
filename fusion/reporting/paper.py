"""`fusion table`: one table for a paper, from the summaries of one study or several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fusion.io.documents import read_versioned
from fusion.io.outputs import OutputFolder, write_text
from fusion.reporting.formats import FORMATS, Cell, Score, Spread, Table
from fusion.reporting.manifest import SUMMARY, read_manifest
from fusion.reporting.names import class_score_name
from fusion.reporting.references import decisive
from fusion.reporting.summary import FORMAT_VERSION, ScoreKind, Summary
from fusion.reporting.wording import listed
from registry import FusionError, unknown

GAIN, LOSS = "↑", "↓"
USUAL_SCORES = ("accuracy", "average_accuracy", "kappa")
"""They follow the score that decides a study, where the task has them."""


@dataclass(frozen=True)
class _Column:
    title: str
    kind: ScoreKind
    values: dict[str, Spread | None]
    """By variant."""
    marks: dict[str, str]

    def cells(self, variants: Sequence[str]) -> list[Cell]:
        """Scores that tie as they are printed are all bold."""
        factor, decimals = (100, 1) if self.kind.is_share else (1, 3)
        known = {name: own for name, own in self.values.items() if own and name in variants}
        printed = {name: round(factor * own.mean, decimals) for name, own in known.items()}
        best = (max if self.kind.higher_is_better else min)(printed.values(), default=None)
        is_ranked = self.kind.higher_is_better is not None and len(known) > 1
        scores = {
            name: Score(
                mean=factor * own.mean,
                sd=None if own.sd is None else factor * own.sd,
                decimals=decimals,
                is_best=is_ranked and printed[name] == best,
                mark=self.marks.get(name, ""),
            )
            for name, own in known.items()
        }
        return [scores.get(name) for name in variants]


def table(
    studies: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    scores: Sequence[str] = (),
    classes: str | None = None,
    transpose: bool = False,
    overwrite: bool = False,
) -> Table:
    """One table of methods against classes and overall scores, from finished studies.

    Each cell is the mean ± the standard deviation over seeds, in per cent. The best of a column is
    bold, and an arrow marks a method that is significantly better or worse than its baselines.

    Args:
        studies: A study's folder, or several. Each gets its own columns, and variants of the same
            name share a row.
        out: A file to write, whose name ends in .tex, .md or .csv.
        scores: The overall scores, by their keys in metrics.json. By default one study shows its
            deciding score, accuracy, average accuracy and kappa, and several show the first two.
        classes: The score that is given for each class, such as "iou" or "recall", or "none". By
            default one study shows its task's usual one, and several show none.
        transpose: Give each method a column instead of a row, which suits many classes.
        overwrite: If `out` is not a table as this function wrote it, move it to `replaced/`.
    """
    folders = [Path(one) for one in ([studies] if isinstance(studies, str | Path) else studies)]
    if not folders:
        raise FusionError("Name at least one study.")
    suffix = Path(out).suffix.lower().removeprefix(".") if out else ""
    if out and suffix not in FORMATS:
        raise FusionError(f"{out} must end in .tex, .md or .csv, which says how to write it.")

    summaries = [_read(folder) for folder in folders]
    names = [Path(read_manifest(folder).store).stem for folder in folders]
    if len(set(names)) < len(names):
        names = [folder.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [str(folder) for folder in folders]
    order = [name for folder in folders for name in read_manifest(folder).baselines]
    found = paper_table(dict(zip(names, summaries, strict=True)), order, scores, classes)
    found = _transposed(found) if transpose else found

    if out:
        with OutputFolder(Path(out).parent, overwrite).adding(Path(out).name) as partial:
            write_text(partial, FORMATS[suffix](found))
    return found


def paper_table(
    summaries: dict[str, Summary],
    order: Sequence[str],
    scores: Sequence[str] = (),
    classes: str | None = None,
) -> Table:
    """The table that `table` writes.

    Args:
        summaries: Each study's summary, by the heading of its columns.
        order: The variants, in the order of the rows.
        scores: As for `table`.
        classes: As for `table`.
    """
    is_alone = len(summaries) == 1
    finished = {variant.name for summary in summaries.values() for variant in summary.variants}
    variants = [name for name in dict.fromkeys(order) if name in finished]
    known = [key for own in summaries.values() for v in own.variants for key in v.test]
    for key in set(scores) - set(known):
        raise unknown("score", key, dict.fromkeys(known))

    groups, columns, legends = [""], [], []
    for name, summary in summaries.items():
        by_class = _class_score(summary, classes, is_alone)
        own = [*_class_columns(summary, by_class), *_overall_columns(summary, scores, is_alone)]
        groups += [name] * len(own)
        columns += own
        legends += [f"Each class shows its {class_score_name(by_class)}."] if by_class else []

    cells = zip(variants, *(column.cells(variants) for column in columns), strict=True)
    return Table(
        "scores",
        "The table for the paper",
        ["method", *(column.title for column in columns)],
        [list(row) for row in cells],
        groups=None if is_alone else groups,
        note=" ".join(
            dict.fromkeys([*_legend(summaries, columns), *legends, *_caveats(summaries)])
        ),
    )


def _read(folder: Path) -> Summary:
    read_manifest(folder)
    remedy = f"`fusion report {folder}` writes it from the runs that are finished."
    if not (folder / SUMMARY).is_file():
        raise FusionError(f"{folder} has no {SUMMARY}. {remedy}")
    summary = read_versioned(Summary, folder / SUMMARY, FORMAT_VERSION, remedy)
    if not summary.variants:
        raise FusionError(f"{folder} has no finished run. Repeat its `fusion ablate`.")
    return summary


def _class_score(summary: Summary, wanted: str | None, is_alone: bool) -> str | None:
    known = list(summary.variants[0].per_class)
    if wanted is None and is_alone and known:
        # Papers on single scenes give each class's accuracy, which is its recall.
        return "recall" if summary.unit == "regions" and "recall" in known else known[0]
    if wanted not in (None, "none", *known):
        raise unknown("score for each class", str(wanted), [*known, "none"])
    return wanted if wanted in known else None


def _class_columns(summary: Summary, key: str | None) -> Iterator[_Column]:
    if key is None:
        return
    for name in summary.variants[0].per_class[key]:
        values = {own.name: own.per_class[key].get(name) for own in summary.variants}
        if any(values.values()):
            yield _Column(name, summary.scores.get(key, ScoreKind(name=key)), values, {})


def _overall_columns(summary: Summary, keys: Sequence[str], is_alone: bool) -> Iterator[_Column]:
    usual = [summary.metric, *(USUAL_SCORES if is_alone else USUAL_SCORES[:1])]
    if is_alone:
        usual += [key for key, kind in summary.scores.items() if kind.is_plugin]
    for key in dict.fromkeys(keys or usual):
        values = {own.name: own.test.get(key) for own in summary.variants}
        if any(values.values()):
            kind = summary.scores.get(key, ScoreKind(name=key))
            yield _Column(kind.name, kind, values, _marks(summary) if key == summary.metric else {})


def _marks(summary: Summary) -> dict[str, str]:
    verdicts: dict[str, set[str]] = {}
    for comparison in decisive(summary.comparisons, summary.references):
        verdicts.setdefault(comparison.variant, set()).add(comparison.verdict)
    return {
        name: GAIN if own == {"better"} else LOSS
        for name, own in verdicts.items()
        if own == {"better"} or "worse" in own
    }


def _legend(summaries: dict[str, Summary], columns: Sequence[_Column]) -> Iterator[str]:
    counts = sorted({len(v.seeds) for summary in summaries.values() for v in summary.variants})
    splits = listed(dict.fromkeys(summary.split for summary in summaries.values()))
    plain = [column.title for column in columns if not column.kind.is_share]
    unit = "" if len(plain) == len(columns) else " in per cent"
    unit += f" (except {listed(dict.fromkeys(plain))})" if unit and plain else ""
    seeds = " to ".join(dict.fromkeys(map(str, (counts[0], counts[-1]))))
    how = "from one seed" if seeds == "1" else f"as mean ± standard deviation over {seeds} seeds"
    yield f"{splits.capitalize()} scores{unit}, {how}. The best is bold."

    if any(column.marks for column in columns):
        baselines = {c.baseline: None for own in summaries.values() for c in own.comparisons}
        against = next(iter(baselines)) if len(baselines) == 1 else "every baseline"
        yield f"{GAIN} is significantly better than {against} at 95%."
        if any(LOSS in column.marks.values() for column in columns):
            yield f"{LOSS} is significantly worse{' than one of them' * (len(baselines) > 1)}."


def _caveats(summaries: dict[str, Summary]) -> Iterator[str]:
    for name, summary in summaries.items():
        where = "" if len(summaries) == 1 else f"{name}: "
        if summary.simulated:
            yield f"{where}The data are simulated."
        if summary.caveat:
            yield f"{where}{summary.caveat}"
        if not summary.is_comparable:
            yield f"{where}The methods were not all scored on the same {summary.unit} and labels."


def _transposed(table: Table) -> Table:
    _, *rows = ([title, *cells] for title, *cells in zip(table.titles, *table.rows, strict=True))
    return replace(table, header=["", *(str(row[0]) for row in table.rows)], rows=rows, groups=None)
