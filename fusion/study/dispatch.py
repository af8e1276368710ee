"""Get runs done, here, in workers or on Slurm, and say how each ended."""

from collections.abc import Sequence
from itertools import count
from typing import Self

from fusion.io.console import note
from fusion.reporting.manifest import failure_of, finished_run
from fusion.study.jobs import Job
from fusion.study.local import Workers, run_here, share_out
from fusion.study.schema import SlurmConfig
from fusion.study.slurm import run_on_slurm
from fusion.tracking.run_session import catch_up
from fusion.tracking.session import Tracking


class Dispatcher:
    """Takes one list of runs after another. Its workers last until the `with` block ends.

    Args:
        jobs: Runs like those to come, which show whether they use GPUs.
        at_once: The number given as `--jobs`, if any.
        slurm: The settings for Slurm, or None to stay on this machine.
        tracking: Where the runs are logged, if anywhere.
        most_threads: The threads that earlier runs of the same study had.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        at_once: int | None,
        slurm: SlurmConfig | None,
        tracking: Tracking | None,
        most_threads: int | None = None,
    ) -> None:
        self._at_once, self._slurm, self._tracking = at_once, slurm, tracking
        self._workers: Workers | None = None
        self.threads: int | None = None
        if slurm is None:
            workers, threads = share_out(jobs, at_once)
            self.threads = min(threads, most_threads or threads)
            # Asked for several, even one worker keeps a crash from ending the study.
            if max(workers, at_once or 1) > 1:
                self._workers = Workers(workers, self.threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._workers:
            self._workers.close()

    def run(self, jobs: Sequence[Job], title: str) -> None:
        """Carry out those that are not done. One that fails leaves its `failure` file."""
        tracking, waiting = self._tracking, []
        for job in jobs:
            job.failure.unlink(missing_ok=True)
            if not job.done:
                waiting.append(job)
            elif tracking and (run := finished_run(job.study_folder, job.entry)):
                catch_up(tracking.of(job.entry.title, job.entry.variant), run, job.plan.store)
        note(f"{title}: {len(jobs)} runs, of which {len(jobs) - len(waiting)} are finished.")
        if not waiting:
            return
        numbers = count(len(jobs) - len(waiting) + 1)

        def ended(job: Job) -> None:
            note(f"[{next(numbers)}/{len(jobs)}] {job.entry.title}: {_outcome(job)}")

        if self._slurm:
            run_on_slurm(waiting, tracking, self._slurm, self._at_once, ended)
        elif self._workers:
            self._workers.run(waiting, tracking, ended)
        else:
            run_here(waiting, tracking, self.threads or 1, ended)


def _outcome(job: Job) -> str:
    if job.is_pruned:
        return "pruned"
    run = finished_run(job.study_folder, job.entry)
    if (failure := failure_of(job.study_folder, job.entry)) or run is None:
        return f"failed. {failure}"
    task, scores = run.record.task, run.scores("val")
    value = getattr(scores, task.headline, None)
    score = "" if value is None else f", validation {task.headline_name} {value:.3f}"
    return f"trained in {run.outcome.seconds:.0f} s{score}"
