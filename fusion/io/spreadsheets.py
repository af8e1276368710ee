"""CSV files that people open in a spreadsheet, or save from one."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from fusion.io.locations import Location
from fusion.io.text import read_text
from registry import FusionError

DELIMITERS = "\t;|,"
_END = "end of the table"


def read_rows(file: Location, delimiter: str | None = None) -> list[tuple[int, list[str]]]:
    """Each row's line number, and its cells without the space around them.

    Args:
        file: A CSV file as any spreadsheet saves it.
        delimiter: Between cells. By default the first of `DELIMITERS` that the file's start has.
    """
    text = read_text(file)
    delimiter = delimiter or next((one for one in DELIMITERS if one in text[:2000]), ",")
    lines = io.StringIO(re.sub(r"^\"?sep=.\"?(?=\s)", "", text) + f"\n{_END}", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 1
    try:
        for cells in reader:
            rows.append((start, [cell.strip() for cell in cells]))
            start = reader.line_num + 1
    except csv.Error as error:
        raise FusionError(
            f"{file}, line {start}: {error}. Is a quotation mark left open?"
        ) from None
    if rows[-1][1] != [_END]:
        raise FusionError(f"{file}, line {rows[-1][0]}, opens a quotation mark that never closes.")
    return rows[:-1]


def csv_text(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    """A `header` and `rows` as CSV, in which no text can be taken for a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in (header, *rows))
    return text.getvalue()


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
