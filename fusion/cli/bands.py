"""fusion bands"""

from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import AsJson, Data, Overwrite, print_json


def bands(
    data: Data,
    count: Annotated[int, typer.Option(help="How many bands or filters to choose.")],
    out: Annotated[Path, typer.Option(help="The folder for bands.json and the report.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="The split, such as data.per_class=30."),
    ] = None,
    width: Annotated[
        float | None, typer.Option(help="Choose filters of this width in nm, not single bands.")
    ] = None,
    modality: Annotated[
        str | None, typer.Option(help="The cube. By default, the modality with most bands.")
    ] = None,
    split: Annotated[str, typer.Option(help="Where the report scores: val or test.")] = "test",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Choose a few bands or filters for all classes, from the training pixels."""
    summary = fusion.bands(
        data,
        count,
        out,
        overrides or (),
        width=width,
        modality=modality,
        split=split,
        overwrite=overwrite,
    )
    if as_json:
        print_json(summary)
        return
    typer.echo(f"chosen    {', '.join(summary.names())}")
    typer.echo(f"accuracy  {summary.finding()}")
    typer.echo(f"use them  data.bands.{summary.modality}={out / 'bands.json'}")
    typer.echo(f"report    {out / 'report.html'}")
