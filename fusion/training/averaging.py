"""`train.ema`: an exponential moving average of the weights."""

import math
from collections.abc import Sequence

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from fusion.recipe.schema import Span

UPDATES_IN_A_SPAN = 25
"""A long average loses nothing by skipping steps, as long as it holds this many of them."""


class MovingAverage(WeightAveraging):
    """Validation sees the average, and the run keeps it. Batch norm's statistics are averaged too.

    Early on, each update counts for more than the decay says, as in Adam's bias correction, so the
    untrained weights do not linger.

    Args:
        ema: The decay for each step, or the average's span as a share of the run.
        steps: The length of the run.
    """

    def __init__(self, ema: float | Span, steps: int) -> None:
        super().__init__(use_buffers=True, multi_avg_fn=self._blend)
        span = max(ema.span * steps, 1) if isinstance(ema, Span) else 1 / (1 - ema)
        self.every = max(math.floor(min(span, steps) / UPDATES_IN_A_SPAN), 1)
        self.decay, self.steps = (1 - 1 / span) ** self.every, steps

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """The average is kept where the module is, and Lightning has not moved that yet."""
        super().setup(trainer, pl_module.to(trainer.strategy.root_device), stage)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """The average stays in place until the other callbacks have seen the scores."""

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_validation_epoch_end(trainer, pl_module)

    def should_update(self, step_idx: int | None = None, epoch_idx: int | None = None) -> bool:
        """At the first step, and then at even distances that end on the last one."""
        if step_idx is None:
            return False
        return step_idx == 0 or (self.steps - 1 - step_idx) % self.every == 0

    @torch.no_grad()
    def _blend(self, averages: Sequence[Tensor], now: Sequence[Tensor], count: Tensor) -> None:
        if averages[0].is_floating_point():
            share = (1 - self.decay) / (1 - self.decay ** (int(count) + 1))
            get_ema_multi_avg_fn(1 - share)(averages, now, count)
        else:
            for average, value in zip(averages, now, strict=True):
                average.copy_(value)
