"""The Lightning Trainer that a recipe describes."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import (
    EarlyStopping,
    GradientAccumulationScheduler,
    ProgressBar,
    StochasticWeightAveraging,
)
from lightning.pytorch.loggers import Logger
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from fusion.recipe.schema import Spec
from fusion.training.averaging import MovingAverage
from fusion.training.checkpoints import CheckpointFiles, ResumeCheckpoint
from fusion.training.module import FusionModule
from registry import FusionError
from registry.catalogue import CALLBACKS, LOGGERS, Catalogue

LOGS = "logs"
BY_EPOCH = {
    GradientAccumulationScheduler: "train.accumulate",
    StochasticWeightAveraging: "train.ema",
}


def named_callbacks(specs: Sequence[Spec]) -> list[Callback]:
    """Build those of `train.callbacks`."""
    callbacks = [_built(CALLBACKS, spec, Callback) for spec in specs]
    for kind, key in BY_EPOCH.items():
        if any(isinstance(callback, kind) for callback in callbacks):
            raise FusionError(f"{kind.__name__} counts epochs, and a run has only one. Use {key}.")
    return callbacks


def named_loggers(specs: Sequence[Spec], folder: Path) -> list[Logger]:
    """Build those of `train.loggers`, which write under the run's `folder`."""
    return [_built(LOGGERS, spec, Logger, save_dir=str(folder / LOGS)) for spec in specs]


def build_trainer(
    module: FusionModule, folder: Path, callbacks: Sequence[Callback], loggers: Sequence[Logger]
) -> Trainer:
    """A trainer that also stops early, averages and saves checkpoints as the recipe says.

    Args:
        module: What will be trained.
        folder: The run's folder.
        callbacks: They come first, so at a validation's end they still see averaged weights.
        loggers: They get all that is logged.
    """
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    config, validator, hardware = module.config, module.validator, module.trained_model.hardware

    callbacks = [*callbacks]
    if config.patience and validator.selection.splits["val"]:
        watching: Any = {"monitor": validator.monitor, "mode": validator.mode}
        callbacks.append(EarlyStopping(patience=config.patience, check_finite=False, **watching))
    if config.ema:
        callbacks.append(MovingAverage(config.ema, config.steps or 1))
    callbacks.append(ResumeCheckpoint(folder))

    plugins: list[Any] = [CheckpointFiles(config.patience)]
    if hardware.bfloat16 or hardware.float16:
        precision: Any = "bf16-mixed" if hardware.bfloat16 else "16-mixed"
        plugins.append(MixedPrecision(precision, hardware.device.type))
    alone = config.devices * config.nodes == 1
    if alone:
        # Inside a Slurm job array, each run would otherwise take itself for a part of the job.
        plugins.append(LightningEnvironment())

    on_gpu = hardware.device.type == "cuda"
    return Trainer(
        accelerator=hardware.device.type,
        devices=[hardware.device.index] if alone and on_gpu else config.devices,
        num_nodes=config.nodes,
        # A plug-in may leave a branch unused in a step, which DDP would otherwise refuse.
        strategy="auto" if alone else DDPStrategy(find_unused_parameters=True),
        plugins=plugins,
        max_steps=config.steps or 1,
        max_epochs=1,
        accumulate_grad_batches=config.accumulate,
        gradient_clip_val=config.clip,
        val_check_interval=module.validate_every * config.accumulate,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        log_every_n_steps=module.log_every,
        callbacks=callbacks,
        # Many callbacks take it for granted that there is a logger.
        logger=[*loggers] or (DummyLogger() if config.callbacks else False),
        default_root_dir=folder,
        enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in callbacks),
        enable_model_summary=False,
        use_distributed_sampler=False,
        benchmark=on_gpu,
    )


def _built(catalogue: Catalogue, spec: Spec, base: type, **supplied: Any) -> Any:
    plugin = catalogue[spec.name]
    built = plugin.build(None, spec.options, **supplied)
    if not isinstance(built, base):
        raise FusionError(f"The {plugin} must be a Lightning {base.__name__}.")
    return built
