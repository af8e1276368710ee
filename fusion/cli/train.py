from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import Data, Overrides, Overwrite, Plugins

Wandb = Annotated[
    str | None, typer.Option(metavar="PROJECT", help="Log to this Weights & Biases project.")
]
WandbCheckpoints = Annotated[
    bool, typer.Option("--wandb-checkpoints", help="Upload the trained weights to W&B too.")
]


def train(
    recipe: Annotated[str, typer.Argument(help="A built-in name, such as fused, or a YAML file.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The run folder. Repeat the command to resume.")],
    overrides: Overrides = None,
    plugin: Plugins = None,
    overwrite: Overwrite = False,
    wandb: Wandb = None,
    wandb_checkpoints: WandbCheckpoints = False,
) -> None:
    """Train a recipe on a store, and score it."""
    run = fusion.train(
        recipe,
        data,
        out,
        overrides or (),
        plugins=plugin or (),
        overwrite=overwrite,
        wandb=wandb,
        wandb_checkpoints=wandb_checkpoints,
    )
    if run.record.outcome:
        typer.echo(fusion.inspect(run.folder).text())
