from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fusion
from fusion.cli.options import Plugins

if TYPE_CHECKING:
    from fusion.reporting.formats import Spread
    from fusion.reporting.summary import Summary


def report(
    folder: Annotated[
        Path, typer.Argument(help="A folder that `fusion ablate` or `fusion train` wrote.")
    ],
    data: Annotated[Path | None, typer.Option(help="Its store, if that has moved.")] = None,
    plugin: Plugins = None,
) -> None:
    """Write FOLDER/report.html for one run, or rebuild a study's page and tables."""
    from fusion.reporting.run_page import RunReport

    result = fusion.report(folder, data, plugins=plugin or ())
    if isinstance(result, RunReport):
        typer.echo(f"See {result.path}")
    else:
        print_summary(result, folder)


def print_summary(summary: "Summary", folder: Path) -> None:
    width = max(map(len, [summary.metric, *(variant.name for variant in summary.variants)]))
    typer.echo(f"\n{summary.metric:<{width}}  {'validation':<13}  {summary.split}")
    for variant in summary.variants:
        test = _spread(variant.test[summary.metric])
        typer.echo(f"{variant.name:<{width}}  {_spread(variant.val):<13}  {test}")

    typer.secho(f"\n{summary.question} {summary.answer}", bold=True)
    for own in summary.comparisons:
        if own.interval:
            low, high = own.interval
            typer.echo(
                f"  {own.variant} - {own.baseline}: {own.difference:+.3f} "
                f"({low:+.3f} to {high:+.3f}), {own.verdict}"
            )
    for line in summary.notes:
        typer.echo(line)
    if summary.simulated:
        typer.echo("The boards are simulated, so this is no evidence of accuracy on real ones.")
    if summary.unfinished:
        typer.echo(f"{len(summary.unfinished)} of the runs are not finished.")
    for failure in summary.failures:
        typer.echo(f"Failed: {failure.entry.title}. {failure.error}", err=True)
    typer.echo(f"See {folder / 'report.html'}")


def _spread(score: "Spread | None") -> str:
    if score is None:
        return "-"
    return f"{score.mean:.3f}" + ("" if score.sd is None else f" ± {score.sd:.3f}")
