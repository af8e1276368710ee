"""A table as CSV, Markdown or LaTeX. Users' names stay text in each."""

import re
from dataclasses import dataclass

from fusion.io.spreadsheets import csv_text
from fusion.reporting.summary import Spread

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
    "\n": " ",
}


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: list[str]
    rows: list[list[Cell]]
    decimals: int = 3

    def is_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) for row in self.rows)

    def shown(self, cell: Cell) -> str:
        if isinstance(cell, Spread):
            return " ± ".join(self.shown(v) for v in (cell.mean, cell.sd) if v is not None)
        if isinstance(cell, float):
            return f"{cell:z.{self.decimals}f}".replace("-", "−")
        return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell

    def flat(self) -> list[list]:
        """The header and the rows, with each spread as two columns."""
        columns: list[list] = []
        for index, name in enumerate(self.header):
            cells = [row[index] for row in self.rows]
            columns.append([name, *(c.mean if isinstance(c, Spread) else c for c in cells)])
            if any(isinstance(cell, Spread) for cell in cells):
                columns.append([f"{name} sd", *(getattr(cell, "sd", None) for cell in cells)])
        return [list(row) for row in zip(*columns, strict=True)]


def as_csv(table: Table) -> str:
    header, *rows = table.flat()
    return csv_text(header, rows)


def as_markdown(table: Table) -> str:
    def line(cells: list) -> str:
        escaped = (re.sub(r"[\\`*_<>\[\]|&~$]", r"\\\g<0>", table.shown(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |".replace("\n", " ")

    rule = "|".join("---" if table.is_text(i) else "--:" for i in range(len(table.header)))
    return "\n".join([line(table.header), f"|{rule}|", *map(line, table.rows), ""])


def as_latex(table: Table) -> str:
    """It needs the booktabs package."""
    escapes = str.maketrans(_LATEX)

    def line(cells: list) -> str:
        return " & ".join(table.shown(cell).translate(escapes) for cell in cells) + r" \\"

    columns = "".join("l" if table.is_text(i) else "r" for i in range(len(table.header)))
    top = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(table.header), r"\midrule"]
    return "\n".join([*top, *map(line, table.rows), r"\bottomrule", r"\end{tabular}", ""])


FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
