from typing import Annotated

import typer

import fusion
from fusion.cli.options import AsJson, OtherData, Plugins, RunFolder, Split


def evaluate(
    run: RunFolder,
    data: OtherData = None,
    split: Split = "test",
    plugin: Plugins = None,
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODALITY", help="Score as if this camera were missing. Writes nothing."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a run on whole boards, and write RUN/metrics.json."""
    scores = fusion.evaluate(run, data, split, plugins=plugin or (), without=without or ())
    if as_json:
        typer.echo(scores.as_json())
        return

    task = fusion.open_run(run).record.task
    columns = scores.class_figures()
    width = max(map(len, [*task.classes, "class"]))
    if columns:
        typer.echo(f"{'class':<{width}}" + "".join(f"{column:>11}" for column in columns))
    for name in task.classes if columns else ():
        cells = [f"{own[name]:11.3f}" for own in columns.values() if own[name] is not None]
        undefined = f"  not in {split}: undefined, and left out of the mean"
        typer.echo(f"{name:<{width}}{''.join(cells) or undefined}")
    unit = "regions" if scores.is_scene else "boards"
    typer.echo(
        f"{scores.in_brief()} on {len(scores.per_board)} "
        f"{'simulated ' * scores.simulated}{split} {unit}, "
        f"against the labels drawn on {scores.labels_drawn_on}"
        + "".join(f", without {name}" for name in scores.without)
    )
    for grid, other in scores.other_labels.items():
        typer.echo(f"{other.in_brief()} against the labels drawn on {grid}")
    if scores.caveat:
        typer.echo(scores.caveat)
