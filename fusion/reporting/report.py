"""`fusion report`: from a study's runs to its page, tables and summary."""

from collections.abc import Sequence
from pathlib import Path

from fusion.io.console import note
from fusion.io.outputs import OutputFolder, claimed, write_text
from fusion.reporting.formats import FORMATS, as_csv
from fusion.reporting.gallery import make_gallery
from fusion.reporting.manifest import FIGURES, MANIFEST, REPORT, RESULTS, SUMMARY, TABLES, Manifest
from fusion.reporting.page import DETAILED, make_page
from fusion.reporting.results import Results, read_results
from fusion.reporting.summary import Summary, ranked, summarise
from fusion.reporting.tables import run_table
from fusion.store.reader import Store
from registry import load_plugin

_MAIN_FILES = (REPORT, RESULTS, SUMMARY)
_EXPORTS = (f"{TABLES}/*", f"{FIGURES}/*")


def report(
    study: str | Path, data: str | Path | Store | None = None, *, plugins: Sequence[str | Path] = ()
) -> Summary:
    """Rebuild a study's report from the runs that are finished. It trains nothing.

    The store and plug-ins are needed only for pictures that have not been drawn before.
    """
    load_plugin(*plugins)
    return write_report(Path(study), data)[1]


def start_report(folder: Path, manifest: Manifest) -> None:
    """The old report goes before the study changes, so that its scores are never taken for new."""
    _outputs(folder).remove(*_MAIN_FILES, *_EXPORTS)
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=1))


def write_report(folder: Path, data: str | Path | Store | None) -> tuple[Results, Summary]:
    results = read_results(folder)
    gallery = make_gallery(results, ranked(results)[:DETAILED], data)
    for problem in gallery.problems:
        note(f"Some pictures or speeds are missing. {problem}")
    summary = summarise(results, gallery.speeds)
    page = make_page(results, summary, gallery)

    files = (*_MAIN_FILES, *_EXPORTS)
    with claimed(folder / REPORT), _outputs(folder).replacing(*files, last=REPORT) as staged:
        write_text(staged / RESULTS, as_csv(run_table(results)))
        write_text(staged / SUMMARY, summary.model_dump_json(indent=1))
        for table in page.tables:
            for suffix, write in FORMATS.items():
                write_text(staged / TABLES / f"{table.name}.{suffix}", write(table))
        for plot in page.plots:
            write_text(staged / FIGURES / f"{plot.name}.svg", plot.svg)
        write_text(staged / REPORT, page.html)
    return results, summary


def _outputs(folder: Path) -> OutputFolder:
    """An edited table or figure is refused, since a paper may include it by its name."""
    outputs = OutputFolder(folder)
    outputs.check(*_EXPORTS)
    OutputFolder(folder, overwrite=True).make_way(_MAIN_FILES)
    return OutputFolder(folder, overwrite=not outputs.has_ledger)
