import json

import typer

import fusion
from fusion.cli.options import AsJson, Plugins, print_json


def list_all(plugin: Plugins = None, as_json: AsJson = False) -> None:
    """Show every plug-in with its options, and the built-in recipes and studies."""
    kinds = fusion.list(plugins=plugin or ())
    if as_json:
        print_json(kinds)
        return
    for kind, entries in kinds.items():
        typer.secho(f"\n{kind}", bold=True)
        width = max((len(entry.name) for entry in entries), default=0)
        for entry in entries:
            typer.echo(f"  {entry.name:<{width}}  {entry.purpose}")
            options = [f"{name}={json.dumps(value)}" for name, value in entry.options.items()]
            if options:
                typer.secho(f"  {'':<{width}}  {'  '.join(options)}", dim=True)
