from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import AsJson, Plugins, print_json


def inspect(
    path: Annotated[Path, typer.Argument(help="A cube, image, dataset, store or run.")],
    plot: Annotated[Path | None, typer.Option(help="Draw the mean spectra into this file.")] = None,
    band_axis: Annotated[
        str | None, typer.Option(help="Where an array's bands are: first, middle or last.")
    ] = None,
    variable: Annotated[str | None, typer.Option(help="The array in a .mat or HDF5 file.")] = None,
    plugin: Plugins = None,
    as_json: AsJson = False,
) -> None:
    """Say what a file or folder holds."""
    description = fusion.inspect(
        path, plot=plot, band_axis=band_axis, variable=variable, plugins=plugin or ()
    )
    if as_json:
        print_json(description)
    else:
        typer.echo(description.text())
