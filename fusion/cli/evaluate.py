from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import AsJson, Plugins, RunFolder, print_json

COLUMNS = ("iou", "precision", "recall", "f1")


def evaluate(
    run: RunFolder,
    data: Annotated[Path | None, typer.Option(help="A store. By default, the run's own.")] = None,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "test",
    plugin: Plugins = None,
    as_json: AsJson = False,
) -> None:
    """Score a run on whole boards, and write RUN/metrics.json."""
    scores = fusion.evaluate(run, data, split, plugins=plugin or ())
    if as_json:
        print_json(scores)
        return

    width = max(map(len, [*scores.per_class, "class"]))
    typer.echo(f"{'class':<{width}}" + "".join(f"{column:>11}" for column in COLUMNS))
    for name, own in scores.per_class.items():
        cells = [f"{getattr(own, column):11.3f}" for column in COLUMNS] if own.pixels else []
        undefined = f"  not in {split}: undefined, and left out of the mean"
        typer.echo(f"{name:<{width}}{''.join(cells) or undefined}")
    typer.echo(
        f"mIoU {scores.miou:.3f}, accuracy {scores.accuracy:.3f} on {len(scores.per_board)} "
        f"{'simulated ' * scores.simulated}{split} boards, "
        f"against the labels drawn on {scores.labels_drawn_on}"
    )
    for grid, other in scores.other_labels.items():
        typer.echo(f"mIoU {other.miou:.3f} against the labels drawn on {grid}")
