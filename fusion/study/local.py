"""Run a study's jobs on this machine: in this process, or side by side in workers."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import loky
import torch
from threadpoolctl import threadpool_limits

from fusion.io.console import note
from fusion.io.outputs import write_text
from fusion.study.jobs import Job
from fusion.study.work import Plugins, work
from fusion.tracking.session import Tracking

THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def gpu_shares(jobs: Sequence[Job]) -> list[str]:
    """The GPUs in groups of as many as a run takes. Empty if the study runs on the CPU."""
    configs = [job.plan.recipe.train for job in jobs]
    if all(config.accelerator == "cpu" for config in configs):
        return []
    count, size = torch.cuda.device_count(), max(config.devices for config in configs)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",")[:count] if visible else [*map(str, range(count))]
    return [",".join(gpus[i : i + size]) for i in range(0, max(count - size + 1, count > 0), size)]


def share_out(jobs: Sequence[Job], wanted: int) -> tuple[int, int]:
    """How many runs go at once, and the threads of each, so that no core or GPU has two."""
    cores, gpus = loky.cpu_count(), gpu_shares(jobs)
    workers = min(wanted, cores, len(gpus) or cores)
    if workers < wanted:
        note(f"There are {'GPUs' if gpus else 'cores'} for {workers} runs at once, not {wanted}.")
    return workers, min(torch.get_num_threads(), cores // workers if workers > 1 else 2**16)


def run_here(
    jobs: Sequence[Job], tracking: Tracking | None, threads: int, ended: Callable[[Job], None]
) -> None:
    with limited_to(threads):
        for job in jobs:
            note(f"Starting {job.entry.title}")
            work(job, tracking)
            ended(job)


def run_side_by_side(
    jobs: Sequence[Job],
    tracking: Tracking | None,
    workers: int,
    threads: int,
    ended: Callable[[Job], None],
) -> None:
    """Each worker is a pool of its own, so that a crash takes only its own run with it."""
    limits = dict.fromkeys(THREAD_SETTINGS, str(threads))
    shares = [{"CUDA_VISIBLE_DEVICES": share} for share in gpu_shares(jobs)] or [{}] * workers
    pools: dict[int, loky.ProcessPoolExecutor] = {}
    plugins, waiting = Plugins.of(jobs), deque(jobs)
    running: dict[Future[None], tuple[int, Job]] = {}

    def start_next(slot: int) -> None:
        if not waiting:
            return
        if slot not in pools:
            pools[slot] = loky.ProcessPoolExecutor(
                1, initializer=_follow, initargs=(os.getpid(),), env=limits | shares[slot]
            )
        job = waiting.popleft()
        running[pools[slot].submit(work_logged, job, tracking, plugins)] = slot, job

    note(f"Running {workers} at a time, each on {threads} of the cores. See {jobs[0].log.parent}")
    try:
        for slot in range(workers):
            start_next(slot)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, job = running.pop(future)
                if error := future.exception():
                    crashed = isinstance(error, BrokenExecutor)
                    cause = (
                        "Its process died, perhaps for lack of memory." if crashed else repr(error)
                    )
                    write_text(job.failure, f"{cause}\n")
                    pools.pop(slot).shutdown(kill_workers=True)
                ended(job)
                start_next(slot)
    finally:
        for pool in pools.values():
            pool.shutdown(kill_workers=True)


def work_logged(job: Job, tracking: Tracking | None, plugins: Plugins) -> None:
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with job.log.open("a", 1, "utf-8") as log, redirect_stderr(log), redirect_stdout(log):
        work(job, tracking, plugins)


def _follow(parent: int) -> None:
    """End with the study's process, even if that is killed, so that no run stays locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if threads == before:
        yield
        return
    with threadpool_limits(threads):
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)
