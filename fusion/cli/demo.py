from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.report import print_summary


def demo(
    out: Annotated[Path, typer.Option(help="A new folder for the files.")] = Path("fusion-demo"),
) -> None:
    """Do the whole job on simulated boards, offline: prepare, ablate and report."""
    summary = fusion.demo(out)
    print_summary(summary, out)
    if summary.failures:
        raise typer.Exit(1)
