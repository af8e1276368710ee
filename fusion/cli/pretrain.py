from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import Data, Overrides, Overwrite, Plugins
from fusion.cli.train import Wandb


def pretrain(
    recipe: Annotated[str, typer.Argument(help="A built-in name, such as fused, or a YAML file.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The run folder. Repeat the command to resume.")],
    overrides: Overrides = None,
    with_test: Annotated[
        bool, typer.Option("--with-test", help="Learn from the test samples' pixels too.")
    ] = False,
    plugin: Plugins = None,
    overwrite: Overwrite = False,
    wandb: Wandb = None,
) -> None:
    """Train a recipe's network without labels, for other runs to start from."""
    run = fusion.pretrain(
        recipe,
        data,
        out,
        overrides or (),
        with_test=with_test,
        plugins=plugin or (),
        overwrite=overwrite,
        wandb=wandb,
    )
    if run.record.outcome:
        typer.echo(fusion.inspect(run.folder).text())
        typer.echo(f"Start from it with train.fine_tune={out}")
