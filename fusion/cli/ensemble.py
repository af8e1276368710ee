from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import Overwrite, Plugins


def ensemble(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs, or a study.")],
    out: Annotated[Path, typer.Option(help="The ensemble's run folder.")],
    variant: Annotated[
        str | None, typer.Option(help="The study's variant whose seeds and folds to join.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="The runs' store, if it has moved.")] = None,
    plugin: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Join runs into one that averages their logits, and score it."""
    run = fusion.ensemble(
        runs, out, variant=variant, data=data, plugins=plugin or (), overwrite=overwrite
    )
    typer.echo(fusion.inspect(run.folder).text())
