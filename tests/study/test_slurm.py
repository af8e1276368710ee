"""With stand-ins for Slurm's commands. scripts/slurm_one_node.py uses the real ones."""

import os

import pytest

import fusion
from fusion.study import slurm
from fusion.study.work import work


@pytest.fixture
def submit(tiny_store, small, tmp_path, monkeypatch):
    """Submits a study of one run to a queue that is always empty."""
    programs = {"sbatch": f"env > {tmp_path}/env; echo Submitted batch job 7"}
    for name in ("sbatch", "srun", "squeue"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{programs.get(name, 'true')}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", (0, 0))
    settings = [*small, "only=hsi", "seed=0", "probes=false"]
    return lambda: fusion.ablate("modalities", tiny_store, tmp_path / "out", settings, slurm=True)


def test_a_job_inherits_only_the_users_settings_from_the_one_that_submits(
    submit, tmp_path, monkeypatch
):
    monkeypatch.setattr(slurm, "GRACE_SECONDS", 0)
    of_the_job = {"SLURM_JOB_ID", "SLURM_CPU_BIND", "SLURM_MEM_PER_CPU"}
    for name in (*of_the_job, "SLURM_CONF", "SBATCH_RESERVATION"):
        monkeypatch.setenv(name, "1")

    (failure,) = submit().summary.failures
    assert "Slurm ended job 7 early" in failure.error
    passed = {line.partition("=")[0] for line in (tmp_path / "env").read_text().splitlines()}
    assert not passed & of_the_job and {"SLURM_CONF", "SBATCH_RESERVATION"} <= passed
    assert of_the_job <= os.environ.keys()


def test_a_result_that_shows_late_is_no_failure(submit, monkeypatch):
    submitted, polls = [], iter(range(100))
    monkeypatch.setattr(slurm, "_submit", lambda jobs, *_: submitted.extend(jobs) or ["7"])

    def queue():
        if next(polls) == 3:
            work(*submitted, None)
        return set()

    monkeypatch.setattr(slurm, "_queue", queue)
    summary = submit().summary
    assert not summary.failures and len(summary.variants) == 1
