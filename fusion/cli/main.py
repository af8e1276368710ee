"""The `fusion` command and its subcommands."""

from importlib.metadata import version
from typing import Annotated

import typer

from fusion.cli.ablate import ablate
from fusion.cli.align import align
from fusion.cli.bands import bands
from fusion.cli.demo import demo
from fusion.cli.endings import plain_messages, tune_interpreter
from fusion.cli.ensemble import ensemble
from fusion.cli.evaluate import evaluate
from fusion.cli.export import export
from fusion.cli.features import features
from fusion.cli.inspect import inspect
from fusion.cli.listing import list_all
from fusion.cli.predict import predict
from fusion.cli.prepare import prepare
from fusion.cli.pretrain import pretrain
from fusion.cli.probe import probe
from fusion.cli.report import report
from fusion.cli.table import table
from fusion.cli.train import train
from fusion.cli.tune import tune

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    inspect,
    align,
    prepare,
    train,
    pretrain,
    evaluate,
    predict,
    export,
    ablate,
    tune,
    ensemble,
    report,
    table,
    probe,
    features,
    bands,
    demo,
):
    app.command()(command)
app.command("list")(list_all)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("pcb-fusion"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """RGB + hyperspectral fusion: from camera files to an answer on whether fusion helps."""


def main() -> None:
    tune_interpreter()
    with plain_messages():
        app()
