from typing import Annotated

import typer

import fusion
from fusion.cli.options import AsJson, OtherData, Plugins, RunFolder, Split, print_json


def probe(
    run: RunFolder,
    data: OtherData = None,
    split: Split = "test",
    samples: Annotated[
        int | None, typer.Option(help="Score only this many samples, evenly spaced.")
    ] = None,
    plugin: Plugins = None,
    as_json: AsJson = False,
) -> None:
    """Score a run with each input removed, shuffled, shifted, noisy or partly masked."""
    result = fusion.probe(run, data, split, samples=samples, plugins=plugin or ())
    if as_json:
        print_json(result)
        return
    width = max(len(one.title) for one in result.probes)
    typer.echo(f"{'untouched':<{width}}  {result.undisturbed:.3f}  {result.metric} on {split}")
    for one in result.probes:
        typer.echo(f"{one.title:<{width}}  {one.score:.3f}  {one.score - result.undisturbed:+.3f}")
