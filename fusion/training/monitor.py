"""Watch a run: show progress, validate, keep the best weights, and save what a resume needs."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from rich.progress import Progress
from torch import Tensor

from fusion.data.selection import Selection
from fusion.inference.labeller import Labeller
from fusion.io.console import note
from fusion.io.outputs import atomic
from fusion.recipe.schema import TrainConfig
from fusion.training.averaging import MovingAverage
from fusion.training.scoring import score_boards
from registry import FusionError

SAVE_SECONDS = 15
"""A kill costs at most about this much training."""

HistoryRow = dict[str, float]


class Monitor(Callback):
    def __init__(
        self,
        labeller: Labeller,
        selection: Selection,
        config: TrainConfig,
        checkpoint: Path,
        bar: Progress,
        watch: Callable[[HistoryRow], None] | None,
    ) -> None:
        self.labeller, self.selection, self.config = labeller, selection, config
        self.checkpoint, self.bar, self.watch = checkpoint, bar, watch
        self.task = bar.add_task("Training", total=config.steps)
        self.average = MovingAverage(config.ema, config.steps or 1) if config.ema else None
        self.history: list[HistoryRow] = []
        self.losses: list[Tensor] = []
        self.best: dict[str, Any] = {"step": 0, "score": -math.inf, "weights": {}}
        self.started = self.saved = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": self.history,
            "losses": self.losses,
            "best": self.best,
            "seconds": self.seconds,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.losses, self.best = state["history"], state["losses"], state["best"]
        self.started = time.perf_counter() - state["seconds"]

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step = trainer.global_step
        self.losses.append(outputs["loss"].detach())
        self.bar.update(self.task, completed=step)

        last = step == self.config.steps
        if last or step % (self.config.validate_every or 1) == 0:
            if self.average:
                self.average.on_validation_epoch_start(trainer, module)
            self._validate(trainer, module)
            if self.average:
                self.average.on_validation_epoch_end(trainer, module)
        due = trainer.strategy.broadcast(time.perf_counter() - self.saved > SAVE_SECONDS)
        if due and not (last or trainer.should_stop):
            # Every process must make the call, and only the first one writes.
            writes = trainer.is_global_zero
            with atomic(self.checkpoint) if writes else nullcontext(self.checkpoint) as path:
                trainer.save_checkpoint(path)
            self.saved = time.perf_counter()

    def _validate(self, trainer: Trainer, module: LightningModule) -> None:
        step, network = trainer.global_step, self.labeller.network
        loss = float(
            trainer.strategy.reduce(torch.stack([x.to(module.device) for x in self.losses]).mean())
        )
        if not math.isfinite(loss):
            raise FusionError(f"The loss is {loss} by step {step}. Lower train.rate.")
        self.losses = []
        row = {"step": step, "loss": loss, "seconds": round(self.seconds, 2)}

        score, chosen = 0.0, {}
        if boards := self.selection.splits["val"]:
            # Batch norm's statistics drift apart between processes, and the first one's are saved.
            for buffer in network.buffers() if trainer.world_size > 1 else ():
                torch.distributed.broadcast(buffer, 0)
            module.eval()
            (scores,) = score_boards(self.labeller, self.selection, boards)
            module.train()
            headline = self.labeller.task.headline
            row[f"val_{headline}"] = score = getattr(scores, headline)
            chosen = scores.choices()

        if score >= self.best["score"] or self.config.keep == "last":
            weights = {
                key: value.to("cpu", copy=True) for key, value in network.state_dict().items()
            }
            self.best = {"step": step, "score": score, "weights": weights, "chosen": chosen}
        self.history.append(row)
        stale = sum(earlier["step"] > self.best["step"] for earlier in self.history)
        trainer.should_stop = stale >= (self.config.patience or math.inf)

        if trainer.is_global_zero:
            figures = "  ".join(
                f"{key} {row[key]:.3f}" for key in row if key not in ("step", "seconds")
            )
            note(f"step {step}/{self.config.steps}  {figures}  {self.seconds:.0f} s")
            if self.watch:
                self.watch(row)
