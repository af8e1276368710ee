"""RUN/report.html: one run's scores and curves, and pictures of what it gets wrong."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np

from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.io.console import note
from fusion.io.outputs import OutputFolder, claimed, write_text
from fusion.reporting import plots, run_plots
from fusion.reporting.formats import FORMATS, Cell, Table
from fusion.reporting.insides import batch_panels, gate_panels
from fusion.reporting.manifest import REPORT
from fusion.reporting.names import class_score_name, held_out_name, score_name
from fusion.reporting.pictures import ERROR_COLOURS, Canvas, Panel, as_jpeg, labels_pixels
from fusion.reporting.plots import Plot
from fusion.reporting.scene_map import MAP, scene_map
from fusion.reporting.spectra import ConfusedSpectra, confused_pairs
from fusion.reporting.templates import as_frame, template
from fusion.runs.record import Evaluation, Run
from fusion.runs.restoring import restore_network
from fusion.store.reader import Store
from fusion.tasks.metrics import SampleMetrics
from fusion.training.evaluate import selection_for
from registry import FusionError

WORST = 4
SPECTRA_SAMPLES = 12
"""Spectra come from this many of the worst samples."""


@dataclass(frozen=True)
class RunReport:
    """What `fusion.report` gives for a run. A notebook shows the page.

    Attributes:
        path: The page.
        worst: The samples that it shows, the worst first.
        problems: Why some pictures are missing, if they are.
    """

    path: Path
    worst: list[str]
    problems: list[str]

    def _repr_html_(self) -> str:
        return as_frame(self.path)


@dataclass
class _Pictures:
    split: str = "val"
    is_scene: bool = False
    samples: dict[str, list[Panel]] = field(default_factory=dict)
    spectra: list[Plot] = field(default_factory=list)
    batch: list[Panel] = field(default_factory=list)
    map: bytes | None = None
    gates: list[Panel] | None = None
    """None if the model is no network that runs over whole samples."""


def write_run_report(run: Run, data: str | Path | Store | None) -> RunReport:
    """Write a finished run's page. Without its store or plug-ins, the page has no pictures.

    Args:
        run: The run.
        data: Its store, if that has moved.
    """
    outcome, task = run.outcome, run.record.task
    splits = {"validation": run.scores("val"), held_out_name(run.recipe): run.scores("test")}
    scores = {name: own for name, own in splits.items() if own}
    pictures, problems = _Pictures(), []
    selection = None if data is None else _own_selection(run, data)
    with plots.styled():
        curves = list(_curves(run))
        try:
            selection = selection or _own_selection(run, None)
            pictures = _pictures(run, selection, splits["validation"])
            pictures.map = scene_map({"prediction": run}, selection.store)
        except FusionError as error:
            note(f"The pictures are missing. {error}")
            problems.append(str(error))

    html = template(Path(__file__).with_name("run_page.html")).render(
        name=run.folder.resolve().name,
        record=run.record,
        outcome=outcome,
        metric=task.headline_name,
        scores=scores,
        tables=list(_tables(scores)),
        curves=curves,
        pictures=pictures,
        problems=problems,
        legend=task.drawing.legend(),
        error_legend=ERROR_COLOURS if labels_pixels(task) else {},
        formats=FORMATS,
        version=version("pcb-fusion"),
    )
    outputs = OutputFolder(run.folder, overwrite=True)
    with claimed(run.folder / REPORT), outputs.replacing(MAP, REPORT) as staged:
        if pictures.map:
            (staged / MAP).write_bytes(pictures.map)
        write_text(staged / REPORT, html)
    return RunReport(run.folder / REPORT, list(pictures.samples), problems)


def _own_selection(run: Run, data: str | Path | Store | None) -> Selection:
    selection = selection_for(run, data, "val")
    if selection.store.fingerprint != run.record.source.fingerprint:
        raise FusionError(f"{selection.store.path} is not the store that the run was trained on.")
    return selection


def _tables(scores: Mapping[str, Evaluation]) -> Iterator[Table]:
    if not scores:
        return
    first = next(iter(scores.values()))
    keys = list(first.figures())
    rows: list[list[Cell]] = [[name, *map(s.figures().get, keys)] for name, s in scores.items()]
    caveat = next((own.caveat for own in scores.values() if own.caveat), None)
    header = ["split", *(score_name(key, first) for key in keys)]
    yield Table("scores", "Overall", header, rows, note=caveat)

    for name, own in scores.items():
        if by_class := own.class_figures():
            classes = next(iter(by_class.values()))
            rows = [[c, *(figures[c] for figures in by_class.values())] for c in classes]
            header = ["class", *map(class_score_name, by_class)]
            yield Table(f"classes-{name}", f"By class, on {name}", header, rows)


def _curves(run: Run) -> Iterator[Plot]:
    history, task = run.history(), run.record.task
    if len(history) < 2:
        return
    columns = list(history[-1])
    terms = {key: key.removeprefix("loss_") for key in columns if key.startswith("loss_")}
    by_class = {key: key.partition("/")[2] for key in columns if key.startswith("val_")}
    groups = {
        "Loss": {"loss": "training", "val_loss": "validation"},
        f"Validation {task.headline_name}": {f"val_{task.headline}": task.headline_name},
        "Terms of the loss": terms,
        "Validation by class": {key: name for key, name in by_class.items() if name},
        "Learning rate": {"rate": "rate"},
        "Gradient norm": {"gradient_norm": "norm"},
    }
    for title, labels in groups.items():
        series = {
            label: np.array([(row["step"], row.get(key, np.nan)) for row in history], float)
            for key, label in labels.items()
        }
        series = {label: rows for label, rows in series.items() if np.isfinite(rows[:, 1]).any()}
        if series:
            yield run_plots.history(series, title, run.outcome.best_step)


def _pictures(run: Run, selection: Selection, validation: Evaluation | None) -> _Pictures:
    """Never of test samples, since what is seen here shapes the next run."""
    model, task = restore(run), run.record.task
    pictures = _Pictures("val" if validation else "train", selection.store.is_scene)
    scores: dict[str, float | None] = dict.fromkeys(selection.boards(pictures.split))
    if validation:
        scores = _worst_first(run, validation)
    confusion = validation.confusion if validation and labels_pixels(task) else None
    spectra = ConfusedSpectra(selection, confused_pairs(confusion) if confusion else [])

    for sample in list(scores)[: SPECTRA_SAMPLES if spectra.cubes and spectra.pairs else WORST]:
        predicted, truth = task.answer(model, selection, sample), task.truth(selection, sample)
        spectra.add(sample, predicted, truth)
        if len(pictures.samples) == WORST:
            continue
        canvas = Canvas(selection, sample)
        panels = [Panel(name, as_jpeg(canvas.input(name))) for name in selection.modalities]
        for title, answer in (("truth", truth), ("prediction", predicted)):
            drawn = as_jpeg(canvas.answer(task, answer, truth))
            panels.append(Panel(title, drawn, scores[sample] if title == "prediction" else None))
        if labels_pixels(task):
            panels.append(Panel("errors", as_jpeg(canvas.errors(predicted, truth))))
        pictures.samples[sample] = panels
    pictures.spectra = list(spectra.plots(task.classes))

    if run.recipe.model.family == "network":
        network = restore_network(run)
        pictures.batch = list(batch_panels(run, selection, network.cell))
        if task.is_tiled and scores:
            pictures.gates = gate_panels(network, selection, next(iter(scores)))
    return pictures


def _worst_first(run: Run, validation: Evaluation) -> dict[str, float | None]:
    """A sample on which the score is undefined is left out."""
    task, once = run.record.task, np.ones((1, 1))
    metrics = SampleMetrics(task)
    scores = {
        sample: float(metrics.resampled(validation, task.headline, [sample], once)[0])
        for sample in validation.per_board
    }
    known = [item for item in scores.items() if np.isfinite(item[1])]
    is_reversed = not metrics.higher_is_better(task.headline)
    return dict(sorted(known, key=lambda item: item[1], reverse=is_reversed))
