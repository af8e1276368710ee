from pathlib import Path
from typing import Annotated

import typer

import fusion
from fusion.cli.options import AsJson, Plugins, RunFolder, print_json


def probe(
    run: RunFolder,
    data: Annotated[Path | None, typer.Option(help="A store. By default, the run's own.")] = None,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "test",
    plugin: Plugins = None,
    as_json: AsJson = False,
) -> None:
    """Score a run with each input removed, shuffled, shifted, noisy or partly masked."""
    result = fusion.probe(run, data, split, plugins=plugin or ())
    if as_json:
        print_json(result)
        return
    width = max(len(one.title) for one in result.probes)
    typer.echo(f"{'untouched':<{width}}  {result.undisturbed:.3f}  {result.metric} on {split}")
    for one in result.probes:
        typer.echo(f"{one.title:<{width}}  {one.score:.3f}  {one.score - result.undisturbed:+.3f}")
