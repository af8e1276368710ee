"""Start the processes of a run that spans several devices."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import SLURMEnvironment
from torch import multiprocessing

from fusion.training.loop import fit, set_up
from fusion.training.plan import Plan
from registry import FusionError, load_plugin
from registry.loading import loaded_files


def external_rank(plan: Plan) -> int | None:
    """This process's rank if torchrun or srun started it as one part of this run."""
    config = plan.recipe.train
    if config.devices * config.nodes == 1:
        return None
    if "LOCAL_RANK" in os.environ and "RANK" in os.environ:
        return int(os.environ["RANK"])
    if SLURMEnvironment.detect() and int(os.environ["SLURM_NTASKS"]) > 1:
        return int(os.environ["SLURM_PROCID"])
    if config.nodes > 1:
        raise FusionError("train.nodes above 1 needs srun or torchrun to start a process a device.")
    return None


def launch(plan: Plan, folder: Path, loggers: Sequence[Logger] = ()) -> None:
    """Train with one new process a device, on this machine. The `loggers` are pickled for them."""
    devices = plan.recipe.train.devices
    if 0 < torch.cuda.device_count() < devices and plan.recipe.train.accelerator != "cpu":
        raise FusionError(
            f"train.devices is {devices}, but there are {torch.cuda.device_count()} GPUs."
        )
    threads = max(torch.get_num_threads() // devices, 1)
    complaints = multiprocessing.get_context("spawn").SimpleQueue()
    port = find_free_network_port()
    arguments = (plan, folder, loggers, loaded_files(), port, threads, complaints)
    try:
        multiprocessing.spawn(_work, arguments, devices)
    except (multiprocessing.ProcessRaisedException, multiprocessing.ProcessExitedException):
        if complaints.empty():
            raise
        raise FusionError(complaints.get()) from None


def _work(
    rank: int,
    plan: Plan,
    folder: Path,
    loggers: Sequence[Logger],
    plugins: tuple[Path, ...],
    port: int,
    threads: int,
    complaints: "multiprocessing.SimpleQueue[str]",
) -> None:
    os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    os.environ.pop("SLURM_NTASKS", None)
    torch.set_num_threads(threads)
    try:
        load_plugin(*plugins)
        fit(set_up(plan), folder, () if rank else loggers)
    except FusionError as error:
        complaints.put(str(error))
        raise
