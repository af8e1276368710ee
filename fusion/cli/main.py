"""The `fusion` command: its subcommands, and what a user sees when one fails."""

import atexit
import gc
import sys
from _thread import interrupt_main
from importlib.metadata import version
from threading import Timer
from typing import Annotated

import typer

from fusion.cli.ablate import ablate
from fusion.cli.align import align
from fusion.cli.demo import demo
from fusion.cli.evaluate import evaluate
from fusion.cli.export import export
from fusion.cli.features import features
from fusion.cli.inspect import inspect
from fusion.cli.listing import list_all
from fusion.cli.predict import predict
from fusion.cli.prepare import prepare
from fusion.cli.probe import probe
from fusion.cli.report import report
from fusion.cli.train import train
from registry import FusionError

STOPPED: dict[object, str] = {130: "Ctrl-C", 143: "SIGTERM"}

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
    evaluate,
    predict,
    export,
    ablate,
    report,
    probe,
    features,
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


def _skip_last_sweep() -> None:
    if "triton" not in sys.modules:  # It would report each of its objects as a leak.
        gc.freeze()


def _keep_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that falls inside a finaliser, so it is raised again just after."""
    if lost.exc_type is KeyboardInterrupt:
        Timer(0.01, interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)


def main() -> None:
    # PyTorch's import makes a million objects. Sweeping them then, and at the exit, costs 0.6 s.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_sweep)
    sys.unraisablehook = _keep_interrupt
    try:
        app()
    except SystemExit as stop:
        if stop.code in STOPPED:
            typer.echo(f"Stopped by {STOPPED[stop.code]}. Repeat the command to go on.", err=True)
        raise
    except FusionError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: This machine's memory ran out.")
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        sys.exit(f"Error: {error.strerror or error}{place}")
