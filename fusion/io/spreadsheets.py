"""Values for CSV files that people open in a spreadsheet."""

from typing import Any


def as_text(value: Any) -> Any:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
