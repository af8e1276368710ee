"""`fusion inspect`: say what a path holds. Nothing here imports torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fusion.io.documents import validated
from fusion.io.raw import Reading
from fusion.recipe.schema import Recipe
from fusion.runs.record import RECORD, Run, open_run
from fusion.store.descriptions import DatasetDescription, RasterDescription
from fusion.store.inspection import describe, refuse_options
from fusion.tasks.catalogue import BUILT_IN
from registry import load_plugin


class RunDescription(BaseModel):
    """What `fusion inspect` says of a run."""

    kind: Literal["run"] = "run"
    identity: str
    finished: bool
    classes: tuple[str, ...]
    channels: dict[str, int]
    store: str
    simulated: bool
    labels_drawn_on: str
    steps: int | None
    best_step: int | None
    parameters: int | None
    members: list[str]
    imported: bool
    metric: str
    scores: dict[str, float]
    caveat: str | None
    recipe: Recipe

    def text(self) -> str:
        inputs = ", ".join(f"{name} ({count} channels)" for name, count in self.channels.items())
        lines = [
            f"{'Finished' if self.finished else 'Unfinished'} run {self.identity}",
            f"inputs    {inputs}",
            f"classes   {', '.join(self.classes) or 'none'}, labelled on {self.labels_drawn_on}",
            f"store     {self.store}{' (simulated)' if self.simulated else ''}",
        ]
        if self.finished:
            lines.append(f"weights   {self.parameters:,}, {self._origin()}")
        lines += [f"{split:<9} {self.metric} {score:.3f}" for split, score in self.scores.items()]
        return "\n".join([*lines, self.caveat] if self.caveat else lines)

    def _origin(self) -> str:
        if self.members:
            return f"an ensemble of {len(self.members)} runs"
        return (
            "trained elsewhere" if self.imported else f"from step {self.best_step} of {self.steps}"
        )


def inspect(
    path: str | Path,
    *,
    plot: str | Path | None = None,
    band_axis: str | None = None,
    variable: str | None = None,
    plugins: Sequence[str | Path] = (),
) -> RasterDescription | DatasetDescription | RunDescription:
    """Describe a cube, image, dataset, store or run.

    Args:
        path: The file or folder.
        plot: A picture file for the mean spectrum: of each class, for a dataset or store.
        band_axis: Where a bare array's bands are: `first`, `middle` or `last`.
        variable: The array to read in a MATLAB, HDF5 or netCDF file.
        plugins: Python files of plug-ins, such as a reader of your own format.
    """
    load_plugin(*plugins)
    options = {"plot": plot, "band_axis": band_axis, "variable": variable}
    given = {key: value for key, value in options.items() if value is not None}
    if (Path(path) / RECORD).is_file():
        refuse_options(given, f"{path} is a run")
        return _describe_run(open_run(path))
    given.pop("plot", None)
    return describe(path, plot, validated(Reading, given, "The options"))


def _describe_run(run: Run) -> RunDescription:
    record, outcome = run.record, run.record.outcome
    scores = {split: run.scores(split) for split in ("val", "test")}
    # Without its plug-in, all that is known of an outside task is the order of its scores.
    if record.recipe.task in BUILT_IN:
        key, metric = record.task.headline, record.task.headline_name
    else:
        stored = [name for own in scores.values() if own for name in own.figures()]
        key = metric = record.recipe.train.monitor or next(iter(stored), "")
    figures = {split: own.figures().get(key) for split, own in scores.items() if own}
    return RunDescription(
        identity=record.identity,
        finished=outcome is not None,
        classes=record.classes,
        channels={name: modality.channels for name, modality in record.modalities.items()},
        store=record.source.path,
        simulated=record.source.simulated,
        labels_drawn_on=record.source.labels_drawn_on,
        steps=outcome.steps if outcome else None,
        best_step=outcome.best_step if outcome else None,
        parameters=outcome.parameters if outcome else None,
        members=[member.identity for member in record.members],
        imported=record.imported is not None,
        metric=metric,
        scores={split: value for split, value in figures.items() if value is not None},
        caveat=scores["test"].caveat if scores["test"] else None,
        recipe=record.recipe,
    )
