"""Train a planned run to its end, in this process, from its checkpoint if it has one."""

import logging
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from pickle import UnpicklingError

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException

from fusion.data.crops import Crops
from fusion.inference.labeller import Labeller
from fusion.inference.restoring import signature
from fusion.io.console import note, progress
from fusion.model.hardware import Hardware, choose_hardware
from fusion.runs.folder import CHECKPOINT, finish_run
from fusion.runs.record import Outcome
from fusion.training.feed import Feed
from fusion.training.module import Trainee
from fusion.training.monitor import HistoryRow, Monitor
from fusion.training.objective import Objective
from fusion.training.parts import fitted_parts
from fusion.training.plan import Plan
from registry import Batch, FusionError


@dataclass(frozen=True)
class Setup:
    """A run's parts, built, fitted and ready for the first step."""

    plan: Plan
    trainee: Trainee
    crops: Crops
    labeller: Labeller


def set_up(plan: Plan) -> Setup:
    recipe, task = plan.recipe, plan.record.task
    hardware = choose_hardware(recipe.train.accelerator, recipe.train.precision)
    network, crops, augment = fitted_parts(plan)
    objective = Objective(task.loss(crops.class_counts), recipe.train, list(network.modalities))
    inputs, labels = crops[0].real()
    pair = Batch({name: values[:2] for name, values in inputs.items()}, labels[:2])
    objective.discover(network, pair, task.output_layer)
    trainee = Trainee(network, objective, augment, recipe)
    return Setup(plan, trainee, crops, Labeller(network, task, recipe.predict, hardware))


def fit(setup: Setup, folder: Path, watch: Callable[[HistoryRow], None] | None = None) -> Feed:
    plan, hardware = setup.plan, setup.labeller.hardware
    # Each process of a distributed run works on the GPU that Lightning makes current for it.
    labeller = replace(
        setup.labeller, hardware=replace(hardware, device=torch.device(hardware.device.type))
    )
    checkpoint = folder / CHECKPOINT

    with progress() as bar, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        monitor = Monitor(labeller, plan.selection(), plan.recipe.train, checkpoint, bar, watch)
        trainer = _trainer(plan, hardware, monitor)
        feed = Feed(
            setup.crops,
            lambda: trainer.global_step,
            trainer.global_rank,
            trainer.world_size,
            for_gpu=hardware.device.type == "cuda",
        )
        with _plain_endings():
            trainer.fit(setup.trainee, feed, ckpt_path=_resumable(checkpoint), weights_only=True)

    if trainer.is_global_zero:
        network = labeller.network.cpu().eval()
        network.load_state_dict(monitor.best["weights"])
        outcome = Outcome(
            steps=trainer.global_step,
            best_step=monitor.best["step"],
            seconds=round(monitor.seconds, 2),
            parameters=sum(parameter.numel() for parameter in network.parameters()),
            signature=signature(network).tolist(),
            chosen=monitor.best["chosen"],
        )
        finish_run(folder, plan.record, outcome, network.state_dict(), monitor.history)
    return feed


@contextmanager
def _plain_endings() -> Iterator[None]:
    """Lightning reports SIGTERM as success, and turns Ctrl-C into an exit and then ignores it."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from None
    except RuntimeError as error:
        # On a CPU, PyTorch has no exception of its own for this.
        if not isinstance(error, torch.OutOfMemoryError) and "allocate memory" not in str(error):
            raise
        raise FusionError("Training ran out of memory. Lower train.batch or train.crop.") from None


def _trainer(plan: Plan, hardware: Hardware, monitor: Monitor) -> Trainer:
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    config = plan.recipe.train
    alone = config.devices * config.nodes == 1
    return Trainer(
        accelerator=hardware.device.type,
        devices=config.devices,
        num_nodes=config.nodes,
        # A plug-in may leave a branch unused in a step, which DDP would otherwise refuse.
        strategy="auto" if alone else DDPStrategy(find_unused_parameters=True),
        # Inside a Slurm job array, each run would otherwise take itself for a part of the job.
        plugins=[LightningEnvironment()] if alone else None,
        precision="bf16-mixed" if hardware.bfloat16 else "32-true",
        max_steps=config.steps or -1,
        max_epochs=-1,
        callbacks=[*filter(None, [monitor.average]), monitor],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
        benchmark=hardware.device.type == "cuda",
    )


def _resumable(checkpoint: Path) -> Path | None:
    if not checkpoint.exists():
        return None
    try:
        step = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["global_step"]
    except (RuntimeError, OSError, UnpicklingError):
        note(f"{checkpoint} is cut short or damaged, so training starts again from the first step.")
        return None
    note(f"Resuming from step {step}.")
    return checkpoint
