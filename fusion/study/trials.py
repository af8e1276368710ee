"""One run of a search, which is never tested and may be stopped early."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import optuna
from lightning.pytorch import Callback, Trainer
from optuna.trial import FrozenTrial

from fusion.io.outputs import write_json
from fusion.runs.folder import CHECKPOINT
from fusion.study.jobs import Job
from registry import FusionError

FIRST_PRUNED_PERCENT = 30
"""Before this much of a run, a high rate looks worse than it ends."""
FEWEST_RIVALS = 3

Direction = Literal["maximize", "minimize"]
Curve = dict[int, float]
"""Validation scores by how far training had got, in per cent."""


@dataclass(frozen=True)
class Pruner:
    """Optuna's median rule, against the trials of earlier rounds.

    It travels with the run, so that workers and Slurm's nodes need no shared database.
    """

    direction: Direction
    earlier: tuple[FrozenTrial, ...]

    def stops(self, curve: Curve) -> bool:
        """Whether a run with these scores so far should end."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        rule = optuna.pruners.MedianPruner(
            FEWEST_RIVALS, FIRST_PRUNED_PERCENT, n_min_trials=FEWEST_RIVALS
        )
        study = optuna.create_study(direction=self.direction, pruner=rule)
        study.add_trials(self.earlier)
        trial = study.ask()
        for percent, score in curve.items():
            trial.report(score, percent)
        return trial.should_prune()


@dataclass(frozen=True)
class TrialJob(Job):
    """A run that counts as done once its `pruner` has stopped it."""

    pruner: Pruner | None = None

    @property
    def stopped_curve(self) -> Curve | None:
        """The scores of a run that was pruned, and would be again."""
        if self.pruner is None or not self._mark.exists():
            return None
        curve = dict(json.loads(self._mark.read_bytes())["curve"])
        return curve if self.pruner.stops(curve) else None

    @property
    def is_pruned(self) -> bool:
        return not super().done and self.stopped_curve is not None

    @property
    def done(self) -> bool:
        return super().done or self.is_pruned

    def callbacks(self) -> Sequence[Callback]:
        return [_Pruning(self.pruner, self._mark, self.folder)] if self.pruner else []

    @property
    def _mark(self) -> Path:
        return self.failure.with_suffix(".pruned")


def percent_of(step: float, steps: int | None) -> int:
    """Trials of different lengths are compared at the same share of their schedules."""
    return round(100 * step / (steps or 1))


class _Pruning(Callback):
    def __init__(self, pruner: Pruner, mark: Path, folder: Path) -> None:
        self._pruner, self._mark, self._folder = pruner, mark, folder
        self._curve: Curve = {}

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        score = pl_module.validated.figures.get(pl_module.validator.monitor, math.nan)
        if math.isnan(score) or trainer.should_stop or trainer.world_size > 1:
            return
        self._curve[percent_of(trainer.global_step, trainer.max_steps)] = score
        if self._pruner.stops(self._curve):
            write_json(self._mark, {"format_version": 1, "curve": [*self._curve.items()]})
            (self._folder / CHECKPOINT).unlink(missing_ok=True)
            raise FusionError(f"It was pruned at step {trainer.global_step}.")

    def state_dict(self) -> dict[str, Any]:
        return {"curve": self._curve}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._curve = state_dict["curve"]
