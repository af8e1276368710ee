from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import Overwrite


def table(
    studies: Annotated[
        list[Path], typer.Argument(metavar="STUDY...", help="Folders that `fusion ablate` wrote.")
    ],
    out: Annotated[Path | None, typer.Option(help="A .tex, .md or .csv file to write.")] = None,
    score: Annotated[
        list[str] | None, typer.Option(help="An overall score, such as kappa. Can be repeated.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(help="The score of each class: iou, recall, f1, ... or none.")
    ] = None,
    transpose: Annotated[
        bool, typer.Option("--transpose", help="Give each method a column instead of a row.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Make one table for a paper from one study or several, and print it as Markdown."""
    from fusion.reporting.formats import as_markdown

    found = fusion.table(
        studies, out, scores=score or (), classes=classes, transpose=transpose, overwrite=overwrite
    )
    typer.echo(as_markdown(found), nl=False)
