"""Arguments that several commands share, and how results are printed."""

from pathlib import Path
from typing import Annotated

import typer
from pydantic_core import to_json

Data = Annotated[Path, typer.Option("--data", help="The store that `fusion prepare` wrote.")]
OtherData = Annotated[
    Path | None, typer.Option("--data", help="A store. By default, the run's own.")
]
Split = Annotated[str, typer.Option("--split", help="train, val or test.")]
RunFolder = Annotated[
    Path, typer.Argument(metavar="RUN", help="A folder that `fusion train` wrote.")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.steps=50.")
]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", help="A Python file of plug-ins. Can be repeated.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a different result in --out.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]


def print_json(value: object) -> None:
    typer.echo(to_json(value, indent=2))
