from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import Overwrite, Plugins, RunFolder


def export(
    run: RunFolder,
    out: Annotated[Path, typer.Option(help="The .onnx file to write.")],
    int8: Annotated[
        bool, typer.Option("--int8", help="Quantise, if that holds the validation score.")
    ] = False,
    data: Annotated[Path | None, typer.Option(help="For --int8, where the store is now.")] = None,
    plugin: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Export a run to ONNX, and check the export against PyTorch."""
    done = fusion.export(run, out, int8=int8, data=data, plugins=plugin or (), overwrite=overwrite)
    typer.echo(
        f"Wrote {done.path} ({done.size_bytes / 1e6:.1f} MB). In float32 its logits are "
        f"within {done.difference:.0e} of PyTorch's, relative to the largest."
    )
    for precision, score in done.scores.items():
        typer.echo(f"Validation score in {precision}: {score:.3f}")
