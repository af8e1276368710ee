"""The callbacks of every run: they keep its history and its weights, and show its progress."""

import math
import time
from typing import Any

from lightning.pytorch import Callback, Trainer
from rich.progress import Progress
from torch import Tensor

from fusion.io.console import note


class History(Callback):
    """The rows of history.csv, one for each validation, with all that anything has logged."""

    def __init__(self) -> None:
        self._rows: dict[int, dict[str, float]] = {}
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        """The time spent on training, before a resume too."""
        return time.perf_counter() - self._started

    @property
    def rows(self) -> list[dict[str, float]]:
        """Every row has every column, with NaN where it has no value."""
        columns = {name: math.nan for row in self._rows.values() for name in row}
        return [columns | row for row in self._rows.values()]

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        recent, figures = pl_module.recent(pl_module.validate_every), pl_module.validated.figures
        step, monitor = trainer.global_step, pl_module.validator.monitor
        row = {"step": step, "loss": recent["loss"], "seconds": round(self.seconds, 2)}
        row |= {monitor: figures[monitor]} if figures else {}
        row |= recent | figures
        logged = {name: float(value) for name, value in trainer.callback_metrics.items()}
        self._rows[step] = row | {name: own for name, own in logged.items() if name not in row}

        if trainer.is_global_zero:
            shown = "  ".join(
                f"{name} {row[name]:.3f}" for name in ("loss", monitor) if name in row
            )
            note(f"step {step}/{trainer.max_steps}  {shown}  {self.seconds:.0f} s")

    def state_dict(self) -> dict[str, Any]:
        return {"rows": [*self._rows.values()], "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._rows = {row["step"]: row for row in state_dict["rows"]}
        self._started = time.perf_counter() - state_dict["seconds"]


class KeptWeights(Callback):
    """The weights that the run will save. Of validations that score alike, the later one wins.

    They travel inside resume.ckpt, so one file is all that a resumed run needs. This must be the
    first callback, so that it sees the weights before an average of them is swapped out again.

    Args:
        keep: `best` for those of the best validation, or `last`.
    """

    def __init__(self, keep: str) -> None:
        self.keep = keep
        self.step, self.score = 0, -math.inf
        self.weights: dict[str, Tensor] = {}
        self.chosen: dict[str, float] = {}
        self._validated: dict[str, Tensor] = {}

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        state = pl_module.network.state_dict()
        self._validated = {key: value.to("cpu", copy=True) for key, value in state.items()}

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        validator, (figures, chosen) = pl_module.validator, pl_module.validated
        score = figures.get(validator.monitor, math.nan) * (1 if validator.mode == "max" else -1)
        score = -math.inf if math.isnan(score) else score
        if score >= self.score or self.keep == "last":
            self.step, self.score = trainer.global_step, score
            self.weights, self.chosen = self._validated, chosen
        self._validated = {}

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("step", "score", "weights", "chosen")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


class StepBar(Callback):
    """Moves a progress bar.

    Args:
        bar: The bar, which is already drawn.
        steps: The length of the run.
    """

    def __init__(self, bar: Progress, steps: int | None) -> None:
        self.bar, self.task = bar, bar.add_task("Training", total=steps)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step)
