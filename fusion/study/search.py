"""Search recipes' settings with Optuna, in rounds of trials that train side by side.

A round depends only on the rounds before it. So the number of jobs changes nothing, and a repeated
command proposes the same trials again and finds their runs finished.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from fusion.recipe.loading import changed
from fusion.reporting.manifest import RUNS, failure_of, finished_run
from fusion.reporting.tuning import SearchResult, TrialResult
from fusion.store.reader import Store
from fusion.study.dispatch import Dispatcher
from fusion.study.folders import RunFolders
from fusion.study.jobs import distinct, job_of
from fusion.study.search_space import Range, Space, TuneConfig, checked_space
from fusion.study.trials import Curve, Direction, Pruner, TrialJob, percent_of
from fusion.study.variants import Variant
from fusion.tasks.metrics import SampleMetrics
from fusion.training.plan import plan_run
from registry import FusionError

RANDOM_TRIALS = 6
"""Before the sampler has this many results, it draws at random."""


@dataclass
class _Trial:
    asked: optuna.Trial
    settings: dict[str, Any]
    jobs: list[TrialJob] = field(default_factory=list)
    error: str | None = None


class Search:
    """The trials of one recipe. The first is the recipe as it is.

    Args:
        variant: The recipe, with its name.
        space: What to vary.
        folds: How many folds of the training samples score a trial. Without any, validation does.
        store: The data.
        folder: Where the trials' runs go.
    """

    def __init__(
        self, variant: Variant, space: Space, folds: int | None, store: Store, folder: Path
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._variant, self._folds, self._store, self._folder = variant, folds, store, folder
        self._folders = RunFolders(folder / RUNS)
        self.first_job = self._jobs(0, {})[0]
        plan = self.first_job.plan
        if not folds and not plan.record.source.splits["val"]:
            raise FusionError("Trials need validation samples to be scored on, or else --folds.")

        self._space = checked_space(space, plan.recipe)
        for key, values in self._space.items():
            for value in (values.low, values.high) if isinstance(values, Range) else values:
                plan_run(changed(variant.recipe, {key: value}, "The search"), store)

        self._task = task = plan.record.task
        self._rises = SampleMetrics(task).higher_is_better(task.headline)
        self._direction: Direction = "maximize" if self._rises else "minimize"
        self._study = optuna.create_study(direction=self._direction)
        self._running: list[_Trial] = []
        self._results: list[TrialResult] = []

    def propose(self, count: int, prunes: bool) -> list[TrialJob]:
        """Begin a round. Gives each trial's first run, which is the one that may be pruned."""
        earlier = tuple(self._study.get_trials(states=[TrialState.COMPLETE]))
        pruner = Pruner(self._direction, earlier) if prunes else None
        self._running = [self._ask(len(self._results) + index) for index in range(count)]
        for trial in self._running:
            try:
                first, *others = self._jobs(trial.asked.number, trial.settings)
                trial.jobs = [replace(first, pruner=pruner), *others]
            except FusionError as error:  # Values that are fine alone may not be together.
                trial.error = str(error)
        return [trial.jobs[0] for trial in self._running if trial.jobs]

    def other_folds(self) -> list[TrialJob]:
        """The remaining runs of the round's trials whose first run came to its end."""
        started = [trial.jobs for trial in self._running if trial.jobs]
        return [job for first, *others in started if _has_ended(first) for job in others]

    def conclude(self) -> None:
        """End the round, and tell Optuna how its trials did."""
        states = {"pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
        for trial in self._running:
            result = self._result(trial)
            self._results.append(result)
            for percent, score in result.curve.items():
                trial.asked.report(score, percent)
            self._study.tell(trial.asked, result.score, states.get(result.state))

    @property
    def result(self) -> SearchResult:
        return SearchResult(
            name=self._variant.name,
            metric=self._task.headline_name,
            higher_is_better=self._rises,
            folds=self._folds,
            logarithmic=[k for k, v in self._space.items() if isinstance(v, Range) and v.log],
            keys=list(self._space),
            trials=self._results,
        )

    def _ask(self, number: int) -> _Trial:
        with warnings.catch_warnings(action="ignore"):
            self._study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=RANDOM_TRIALS,
                constant_liar=True,
                seed=(self._variant.recipe.seed * 1000 + number) % 2**32,
            )
            space = self._space if number else {}
            asked = self._study.ask({key: _distribution(own) for key, own in space.items()})
        settings = {
            key: _rounded(drawn, values) if isinstance(values, Range) else values[drawn]
            for key, values in space.items()
            for drawn in [asked.params[key]]
        }
        return _Trial(asked, settings)

    def _jobs(self, number: int, settings: dict[str, Any]) -> list[TrialJob]:
        recipe = changed(self._variant.recipe, settings, "The search")
        name, jobs = f"{self._variant.name}, trial {number}", []
        for fold in range(self._folds) if self._folds else [None]:
            if fold is not None:
                folds = {"count": self._folds, "index": fold, "pool": "training"}
                recipe = changed(recipe, {"data.folds": folds}, "--folds")
            variant = replace(self._variant, name=name, recipe=recipe)
            job = job_of(variant, fold, self._store, self._folder, self._folders)
            # A fold of the training samples stands in the place of the test split.
            jobs.append(TrialJob(**vars(replace(job, is_tested=fold is not None))))
        return jobs

    def _result(self, trial: _Trial) -> TrialResult:
        facts: dict[str, Any] = {
            "number": trial.asked.number,
            "settings": trial.settings,
            "runs": [job.entry.run for job in trial.jobs if job.folder.exists()],
        }
        if trial.jobs and trial.jobs[0].is_pruned:
            return TrialResult(state="pruned", curve=trial.jobs[0].stopped_curve or {}, **facts)

        scores = []
        for job in trial.jobs:
            run = finished_run(job.study_folder, job.entry)
            scored = run and run.scores("test" if self._folds else "val")
            score = scored.figures()[self._task.headline] if scored else None
            if score is None or not math.isfinite(score):
                error = failure_of(job.study_folder, job.entry) or "It has no score."
                return TrialResult(state="failed", error=error, **facts)
            scores.append(score)
        if not scores:
            return TrialResult(state="failed", error=trial.error, **facts)
        curve = self._curve(trial.jobs[0])
        return TrialResult(state="complete", score=fmean(scores), curve=curve, **facts)

    def _curve(self, job: TrialJob) -> Curve:
        run, column = finished_run(job.study_folder, job.entry), f"val_{self._task.headline}"
        return {
            percent_of(row["step"], run.recipe.train.steps): row[column]
            for run in filter(None, [run])
            for row in run.history()
            if math.isfinite(row.get(column, math.nan))
        }


def run_searches(searches: Sequence[Search], config: TuneConfig, dispatcher: Dispatcher) -> None:
    """Give each search `config.trials` trials. Their rounds train together."""
    for start in range(0, config.trials, config.batch):
        count = min(config.batch, config.trials - start)
        title = f"Trials {start} to {start + count - 1}"
        first = [job for search in searches for job in search.propose(count, config.prune)]
        dispatcher.run(distinct(first), title)
        if others := [job for search in searches for job in search.other_folds()]:
            dispatcher.run(distinct(others), f"{title}, other folds")
        for search in searches:
            search.conclude()
            if start == 0 and search.result.best is None:
                failed = search.result
                raise FusionError(f"No trial of {failed.name} ended. {failed.trials[0].error}")


def _has_ended(job: TrialJob) -> bool:
    return job.done and not job.is_pruned


def _distribution(values: Range | list[Any]) -> optuna.distributions.BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(range(len(values)))
    if isinstance(values.low, int) and isinstance(values.high, int):
        return IntDistribution(values.low, values.high, values.log)
    return FloatDistribution(values.low, values.high, values.log)


def _rounded(value: float, within: Range) -> float:
    """To what a paper would print, so that the printed value gives the same run."""
    if isinstance(value, int):
        return value
    return min(max(float(f"{value:.3g}"), within.low), within.high)
