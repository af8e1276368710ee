from pathlib import Path
from typing import Annotated, Any

import typer

import fusion
from fusion.cli.options import AsJson, Overwrite, Plugins, print_json


def features(
    store: Annotated[Path, typer.Argument(help="The store that `fusion prepare` wrote.")],
    out: Annotated[Path, typer.Option(help="The folder for the report and its tables.")],
    size: Annotated[
        list[int] | None, typer.Option(help="A window's side. By default 5, 10, 15, 20 and 25.")
    ] = None,
    windows: Annotated[
        int | None, typer.Option(help="How many windows of each size. By default 12,000.")
    ] = None,
    family: Annotated[
        list[str] | None, typer.Option(help="A family from `fusion list`. By default, all.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="What counts as component. By default, all.")
    ] = None,
    plugin: Plugins = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Rank hand-crafted features by how well they find components."""
    given = {"sizes": size, "windows": windows, "families": family, "classes": classes}
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    summary = fusion.features(store, out, plugins=plugin or (), overwrite=overwrite, **options)
    if as_json:
        print_json(summary)
        return
    best = next(own for own in summary.sizes if own.size == summary.best_size)
    typer.echo(f"best window    {best.size} px, pixel AUC {best.skill['all'].pixel_auc:.3f}")
    typer.echo(f"kinds          {', '.join(summary.kinds_by_prediction)}")
    typer.echo(f"best features  {', '.join(best.best_few)}")
    typer.echo(f"report         {out / 'report.html'}")
