from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import Overwrite, Plugins, RunFolder


def export(
    run: RunFolder,
    out: Annotated[Path, typer.Option(help="The .onnx file to write.")],
    plugin: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Export a run to ONNX, and check the export against PyTorch."""
    done = fusion.export(run, out, plugins=plugin or (), overwrite=overwrite)
    typer.echo(
        f"Wrote {done.path} ({done.size_bytes / 1e6:.1f} MB). "
        f"Its logits are within {done.difference:.0e} of PyTorch's, relative to the largest."
    )
