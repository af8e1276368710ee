"""fusion align"""

from pathlib import Path
from typing import Annotated

import typer

from fusion.cli.options import Plugins


def align(
    rgb: Annotated[Path, typer.Argument(help="The photo, or any picture or cube to be moved.")],
    hsi: Annotated[Path, typer.Argument(help="The cube or picture whose grid is kept.")],
    out: Annotated[Path, typer.Option(help="A folder for alignment.json and overlay.png.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another result in --out.")
    ] = False,
    aligner: Annotated[
        str | None, typer.Option(help="A registered aligner, in place of the built-in search.")
    ] = None,
    plugins: Plugins = None,
    device: Annotated[str, typer.Option(help="Where to refine: cpu, cuda or mps.")] = "cpu",
) -> None:
    """Align a photo with a cube of the same board. Exits with 1 if the result is not sound."""
    from fusion.alignment.command import align as align_files

    alignment = align_files(
        rgb, hsi, out, overwrite=overwrite, aligner=aligner, plugins=plugins or (), device=device
    )
    if not alignment.ok:
        typer.echo(f"Not aligned. {alignment.reason} See {out / 'overlay.png'}", err=True)
        raise typer.Exit(1)
    typer.echo(f"Aligned with a score of {alignment.score:.2f}. See {out / 'overlay.png'}")
