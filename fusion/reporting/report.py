"""`fusion report`: a run's page, or a study's page, tables and summary."""

from collections.abc import Sequence
from pathlib import Path

from fusion.io.console import note
from fusion.io.outputs import OutputFolder, claimed, write_text
from fusion.reporting.formats import FORMATS, as_csv
from fusion.reporting.gallery import make_gallery
from fusion.reporting.manifest import FIGURES, MANIFEST, REPORT, RESULTS, SUMMARY, TABLES, Manifest
from fusion.reporting.page import DETAILED, make_page
from fusion.reporting.references import references_of
from fusion.reporting.results import Results, read_results
from fusion.reporting.run_page import RunReport, write_run_report
from fusion.reporting.scene_map import MAP
from fusion.reporting.studio import Studio
from fusion.reporting.summary import Summary, ranked, summarise
from fusion.reporting.tables import run_table
from fusion.runs.record import RECORD, Run, open_run
from fusion.store.reader import Store
from registry import FusionError, load_plugin

_MAIN_FILES = (REPORT, RESULTS, SUMMARY)
_EXPORTS = (f"{TABLES}/*", f"{FIGURES}/*")


def report(
    study: str | Path | Run,
    data: str | Path | Store | None = None,
    *,
    plugins: Sequence[str | Path] = (),
) -> Summary | RunReport:
    """Write `report.html` into the folder of a study or of one run. It trains nothing.

    Args:
        study: A folder that `fusion.ablate` or `fusion.train` wrote.
        data: Its store, if that has moved. A study needs it only for pictures not drawn before.
        plugins: Files that register the plug-ins that its models and metrics use.

    Returns:
        A study's summary, or for a run where its page is.
    """
    load_plugin(*plugins)
    if isinstance(study, Run) or (Path(study) / RECORD).is_file():
        return write_run_report(open_run(study), data)
    if not (Path(study) / MANIFEST).is_file():
        raise FusionError(
            f"{study} is not a study or a run: it has no {MANIFEST} and no {RECORD}. "
            "`fusion ablate` makes a study, and `fusion train` a run."
        )
    return write_report(Path(study), data)[1]


def start_report(folder: Path, manifest: Manifest) -> None:
    """The old report goes before the study changes, so that its scores are never taken for new.

    Args:
        folder: The study's folder.
        manifest: The study as it is about to be run.
    """
    _outputs(folder).remove(*_MAIN_FILES, *_EXPORTS)
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=1))


def write_report(folder: Path, data: str | Path | Store | None) -> tuple[Results, Summary]:
    """Write a study's page, tables and summary from the runs that are finished.

    Args:
        folder: The study's folder.
        data: Its store, or None to look where the study was run.
    """
    results = read_results(folder)
    studio = Studio(results, data)
    gallery = make_gallery(studio, ranked(results)[:DETAILED])
    summary = summarise(results, gallery.speeds, references_of(studio))
    for problem in studio.problems:
        note(f"Some parts of the report are missing. {problem}")
    page = make_page(results, summary, gallery, studio.problems)

    files = (*_MAIN_FILES, *_EXPORTS)
    with claimed(folder / REPORT), _outputs(folder).replacing(*files, last=REPORT) as staged:
        write_text(staged / RESULTS, as_csv(run_table(results)))
        write_text(staged / SUMMARY, summary.model_dump_json(indent=1))
        for table in page.tables:
            for suffix, write in FORMATS.items():
                write_text(staged / TABLES / f"{table.name}.{suffix}", write(table))
        for plot in page.plots:
            write_text(staged / FIGURES / f"{plot.name}.svg", plot.svg)
        if gallery.map:
            (staged / FIGURES).mkdir(exist_ok=True)
            (staged / FIGURES / MAP).write_bytes(gallery.map)
        write_text(staged / REPORT, page.html)
    return results, summary


def _outputs(folder: Path) -> OutputFolder:
    """An edited table or figure is refused, since a paper may include it by its name."""
    outputs = OutputFolder(folder)
    outputs.check(*_EXPORTS)
    OutputFolder(folder, overwrite=True).make_way(_MAIN_FILES)
    return OutputFolder(folder, overwrite=not outputs.has_ledger)
