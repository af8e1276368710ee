"""What a Lightning Trainer is given, so that W&B follows a run while it trains."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.utilities import rank_zero_only

from fusion.tracking.results import overlays
from fusion.tracking.run_session import RunSession

WATCHED_SAMPLES = 2


class RunLogger(WandbLogger):
    """Lightning's logger on a session's W&B run. It is `trainer.logger` to a user's callback.

    Args:
        session: Opens the run, and keeps a failure of W&B from ending the training.
    """

    def __init__(self, session: RunSession) -> None:
        tracking = session.tracking
        super().__init__(tracking.name, tracking.folder, project=tracking.project)
        self._session = session

    @property
    def experiment(self) -> Any:
        self._experiment = self._session.opened()
        return self._experiment or DummyLogger().experiment

    def log_hyperparams(self, params: Any) -> None:
        self._session.send(lambda _: WandbLogger.log_hyperparams(self, params))

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if step is not None:
            step = int(step)
            metrics = self._session.point(metrics, step)
        if metrics:
            self._session.send(lambda _: WandbLogger.log_metrics(self, metrics, step))

    def __reduce__(self) -> tuple[Any, ...]:
        """Processes that a run starts log nothing. Their history is sent once they end."""
        return DummyLogger, ()


class Overlays(Callback):
    """Draws the prediction and the truth on the same validation samples at each validation.

    Args:
        logger: Where the pictures go.
        session: The logger's session.
    """

    def __init__(self, logger: RunLogger, session: RunSession) -> None:
        self._logger, self._session = logger, session

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        selection = pl_module.validator.selection

        def send(_: object) -> None:
            with torch.no_grad():
                pictures = overlays(pl_module.trained_model, selection, samples)
            self._logger.log_metrics({"val_overlays": pictures}, trainer.global_step)

        if samples := selection.splits["val"][:WATCHED_SAMPLES]:
            self._session.send(send)
