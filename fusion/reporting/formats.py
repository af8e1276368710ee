"""A table as CSV, Markdown or LaTeX. Users' names stay text in each."""

import re
from dataclasses import dataclass
from itertools import groupby

from pydantic import BaseModel

from fusion.io.spreadsheets import csv_text


class Spread(BaseModel):
    """A score over seeds."""

    mean: float
    sd: float | None
    """The sample standard deviation over seeds."""


class Score(Spread):
    """A score as a paper prints it: with its own decimals, perhaps bold, perhaps with a mark."""

    decimals: int
    is_best: bool = False
    mark: str = ""


Cell = str | int | float | Spread | None

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "–": "--",
    "−": "$-$",
    "↑": r"$^\uparrow$",
    "↓": r"$^\downarrow$",
    "\n": " ",
    "\r": " ",
}


@dataclass(frozen=True)
class Table:
    """A table that can be written in any of `FORMATS`. A notebook shows it.

    Attributes:
        name: Its file's name, without a suffix.
        title: Its caption.
        header: Each column's heading.
        rows: The cells.
        decimals: How many a number is shown with. CSV keeps all.
        groups: For each column, a heading that it shares with its neighbours.
        note: What a reader must know. It stands below the table, and in LaTeX in a comment.
    """

    name: str
    title: str
    header: list[str]
    rows: list[list[Cell]]
    decimals: int = 3
    groups: list[str] | None = None
    note: str | None = None

    @property
    def titles(self) -> list[str]:
        """Each column's heading, after that of its group."""
        groups = self.groups or [""] * len(self.header)
        return [f"{g} {name}" if g else name for g, name in zip(groups, self.header, strict=True)]

    def is_text(self, column: int) -> bool:
        """Whether a column is aligned to the left."""
        return any(isinstance(row[column], str) for row in self.rows)

    def shown(self, cell: Cell) -> str:
        """A cell as plain text."""
        if isinstance(cell, int):
            return f"{cell:,}"
        if not isinstance(cell, float | Spread):
            return "–" if cell is None else cell
        values = (cell.mean, cell.sd) if isinstance(cell, Spread) else (cell,)
        decimals = cell.decimals if isinstance(cell, Score) else self.decimals
        text = " ± ".join(f"{value:z.{decimals}f}" for value in values if value is not None)
        return text.replace("-", "−") + (cell.mark if isinstance(cell, Score) else "")

    def _repr_markdown_(self) -> str:
        return as_markdown(self)

    def flat(self) -> list[list]:
        """The header and the rows, with each spread as two columns."""
        columns: list[list] = []
        for index, name in enumerate(self.titles):
            cells = [row[index] for row in self.rows]
            columns.append([name, *(c.mean if isinstance(c, Spread) else c for c in cells)])
            if any(isinstance(cell, Spread) for cell in cells):
                columns.append([f"{name} sd", *(getattr(cell, "sd", None) for cell in cells)])
        return [list(row) for row in zip(*columns, strict=True)]


def as_csv(table: Table) -> str:
    """The table with every digit, and with no cell that a spreadsheet would run.

    Args:
        table: Any table.
    """
    header, *rows = table.flat()
    return csv_text(header, rows)


def as_markdown(table: Table) -> str:
    """The table as GitHub renders it.

    Args:
        table: Any table.
    """

    def text(cell: Cell) -> str:
        escaped = re.sub(r"[\\`*_<>\[\]|&~$]", r"\\\g<0>", table.shown(cell)).replace("\n", " ")
        return f"**{escaped}**" if _is_best(cell) else escaped

    def line(cells: list) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    rule = "|".join("---" if table.is_text(i) else "--:" for i in range(len(table.header)))
    note = ["", text(table.note)] if table.note else []
    return "\n".join([line(table.titles), f"|{rule}|", *map(line, table.rows), *note, ""])


def as_latex(table: Table) -> str:
    """The table as a `tabular`, which needs the booktabs package.

    Args:
        table: Any table.
    """
    escapes = str.maketrans(_LATEX)

    def text(cell: Cell) -> str:
        escaped = table.shown(cell).translate(escapes)
        return rf"\textbf{{{escaped}}}" if _is_best(cell) else escaped

    def line(cells: list) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    spans, rules, first = [], "", 1
    for group, alike in groupby(table.groups or ()):
        count = len(list(alike))
        spans.append(rf"\multicolumn{{{count}}}{{c}}{{{text(group)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + count - 1}}}" if group else ""
        first += count
    groups = [" & ".join(spans) + r" \\", rules] if spans else []

    columns = "".join("l" if table.is_text(i) else "r" for i in range(len(table.header)))
    top = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        *groups,
        line(table.header),
        r"\midrule",
    ]
    note = [f"% {text(table.note)}"] if table.note else []
    return "\n".join([*top, *map(line, table.rows), r"\bottomrule", r"\end{tabular}", *note, ""])


def _is_best(cell: Cell) -> bool:
    return isinstance(cell, Score) and cell.is_best


FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
