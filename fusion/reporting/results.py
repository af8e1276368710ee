"""Read the finished runs of a study."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fusion.recipe.loading import changed
from fusion.reporting.manifest import Entry, Manifest, finished_run, read_manifest
from fusion.runs.record import Evaluation, Run
from fusion.tasks.catalogue import task_type
from fusion.tasks.metrics import SampleMetrics
from fusion.tasks.scores import Scores
from fusion.tasks.task import Task


@dataclass(frozen=True)
class RunResult:
    entry: Entry
    run: Run
    test: Evaluation
    val: Evaluation | None

    @property
    def steps(self) -> int:
        return self.run.outcome.steps + self.run.record.inherited_steps

    @property
    def budget(self) -> tuple[int, int, int | None]:
        train = self.run.recipe.train
        steps = (train.steps or 0) + self.run.record.inherited_steps
        return steps, train.batch * train.devices * train.nodes, train.crop


@dataclass(frozen=True)
class VariantResult:
    """`runs` holds only the seeds whose every fold is finished."""

    name: str
    runs: list[RunResult]
    task: Task

    @property
    def labels(self) -> tuple[str | None, str, str | None]:
        """Scores can be compared only if these are the same."""
        first = self.runs[0]
        return first.test.label_set, first.test.labels_drawn_on, first.run.recipe.data.grid

    @property
    def other_grids(self) -> list[str]:
        grids = self.runs[0].test.other_labels
        return [grid for grid in grids if all(grid in run.test.other_labels for run in self.runs)]

    @cached_property
    def by_seed(self) -> dict[int, Scores]:
        return self.against_labels(None)

    @cached_property
    def boards(self) -> list[str]:
        return list(next(iter(self.by_seed.values())).per_board)

    @cached_property
    def board_scores(self) -> dict[str, float]:
        """With the first seed. A board without labels has none, and is no evidence either."""
        scores, once = next(iter(self.by_seed.values())), np.ones((1, 1))
        found = {b: float(self.resampled(scores, [b], once)[0]) for b in self.boards}
        return {board: score for board, score in found.items() if np.isfinite(score)}

    @cached_property
    def metrics(self) -> SampleMetrics:
        return SampleMetrics(self.runs[0].run.record.task)

    def resampled(self, scores: Scores, samples: list[str], counts: np.ndarray) -> np.ndarray:
        """The study's score for each row of `counts`, which says how often each sample counts."""
        return self.metrics.resampled(scores, self.task.headline, samples, counts)

    def against_labels(self, grid: str | None) -> dict[int, Scores]:
        """For each seed, the test scores pooled over its folds."""
        parts: dict[int, list[Scores]] = {}
        for run in self.runs:
            scores = run.test.other_labels[grid] if grid else run.test
            parts.setdefault(run.entry.seed, []).append(scores)
        return {seed: self.metrics.pooled(own) for seed, own in parts.items()}


@dataclass(frozen=True)
class Results:
    folder: Path
    manifest: Manifest
    task: Task
    runs: list[RunResult]
    unfinished: list[Entry]
    variants: dict[str, VariantResult]

    @cached_property
    def higher_is_better(self) -> bool:
        return SampleMetrics(self.task).higher_is_better(self.task.headline)


def read_results(folder: Path) -> Results:
    manifest = read_manifest(folder)
    runs, unfinished = [], []
    for entry in manifest.entries:
        if (run := finished_run(folder, entry)) and (test := run.scores("test")):
            runs.append(RunResult(entry, run, test, run.scores("val")))
        else:
            unfinished.append(entry)

    task = _deciding_task(manifest, runs)
    incomplete = {(entry.variant, entry.seed) for entry in unfinished}
    whole: dict[str, list[RunResult]] = {name: [] for name in manifest.baselines}
    for result in runs:
        if (result.entry.variant, result.entry.seed) not in incomplete:
            whole[result.entry.variant].append(result)
    variants = {name: VariantResult(name, own, task) for name, own in whole.items() if own}
    return Results(folder, manifest, task, runs, unfinished, variants)


def _deciding_task(manifest: Manifest, runs: list[RunResult]) -> Task:
    """The score that all runs monitor decides the study. If they differ, the task's own does."""
    if not runs:
        return task_type(manifest.task)(manifest.classes)
    record = runs[0].run.record
    if len({result.run.recipe.train.monitor for result in runs}) > 1:
        recipe = changed(record.recipe, {"train.monitor": None}, "The study")
        record = record.model_copy(update={"recipe": recipe})
    return record.task
