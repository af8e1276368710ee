from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import AsJson, Data, Overrides, Overwrite, Plugins, print_json
from fusion.cli.train import Wandb

SEARCH_HELP = (
    "A key to vary, as in 'train.rate={low: 0.001, high: 0.01, log: true}' or "
    "'model.fusion=[sum, gated]'. Can be repeated. By default the rate and weight decay."
)


def tune(
    recipe: Annotated[str, typer.Argument(help="A built-in name, such as fused, or a YAML file.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The search's folder. Repeat the command to resume.")],
    overrides: Overrides = None,
    search: Annotated[list[str] | None, typer.Option(metavar="KEY=RANGE", help=SEARCH_HELP)] = None,
    trials: Annotated[int, typer.Option(min=2, help="How many settings to try.")] = 20,
    batch: Annotated[int, typer.Option(min=1, help="How many are proposed together.")] = 4,
    folds: Annotated[
        int | None, typer.Option(min=2, help="Score on folds of the training samples.")
    ] = None,
    prune: Annotated[bool, typer.Option(help="Stop trials that do worse than the median.")] = True,
    plugin: Plugins = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="How many runs go at once.")] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the runs as job arrays.")] = False,
    wandb: Wandb = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Search a recipe's settings without the test split. Writes OUT/best.yaml and a report."""
    from fusion.reporting.tuning import BEST, REPORT, as_overrides

    result = fusion.tune(
        recipe,
        data,
        out,
        overrides or (),
        search=search or (),
        trials=trials,
        batch=batch,
        folds=folds,
        prune=prune,
        plugins=plugin or (),
        jobs=jobs,
        slurm=slurm,
        wandb=wandb,
        overwrite=overwrite,
    )
    if as_json:
        print_json(result)
        return
    (own,), best = result.searches, result.best
    states = ", ".join(f"{own.count(state)} {state}" for state in ("complete", "pruned", "failed"))
    typer.echo(f"{len(own.trials)} trials, scored on {own.scored_on}: {states}")
    if (untuned := own.trials[0].score) is not None:
        typer.echo(f"untuned  {own.metric} {untuned:.3f}")
    typer.echo(f"best     {own.metric} {best.score:.3f}  {as_overrides(best.settings)}")
    typer.echo(f"The recipe is {out / BEST}, and the report {out / REPORT}")
