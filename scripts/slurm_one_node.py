"""Prove `fusion ablate --slurm` on a real one-node Slurm, which this script starts and stops.

    sudo apt-get install slurmctld slurmd slurm-client munge
    sudo "$(which python)" scripts/slurm_one_node.py

The daemons listen on 127.0.0.1 only and keep their files in a temporary folder. One job is sent
the signal that precedes a time limit, so it must requeue and resume. The submitting command is
killed and repeated. The scores must equal those of the same study without Slurm.
"""

import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas

import fusion
from fusion.simulate.dataset import write_dataset

CONFIG = """\
ClusterName=fusion
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={home}/munge.socket,cred_expire=20
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=localhost Default=YES
"""

PLUGIN = '''\
import os, time
from torch import nn
from registry import Modality, register_encoder

@register_encoder("slow")
class Slow(nn.Conv2d):
    """On Slurm it trains slowly enough to be interrupted."""

    def __init__(self, modality: Modality):
        super().__init__(modality.channels, 8, 1)

    def forward(self, values):
        first_try = "SLURM_JOB_ID" in os.environ and "SLURM_RESTART_COUNT" not in os.environ
        time.sleep(0.5 * (first_try and self.training))
        return super().forward(values)
'''

STUDY = """\
base: hsi
seeds: [0]
probes: false
train: {steps: 60, batch: 2, crop: 24}
slurm: {cpus: 1, minutes: 20}
variants:
  "slow; $(touch x) 100%": {model.encoders.hsi: slow}
  plain: {}
"""


def wait_for(what: str, condition: Callable[[], object], seconds: int = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}.")
        time.sleep(0.5)


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def slurm(home: Path) -> Iterator[None]:
    for name in ("state", "spool"):
        (home / name).mkdir()
    (home / "munge.key").touch(0o600)
    (home / "munge.key").write_bytes(secrets.token_bytes(128))
    text = CONFIG.format(ports=[free_port(), free_port()], home=home)
    (home / "slurm.conf").write_text(text)
    os.environ["SLURM_CONF"] = str(home / "slurm.conf")

    munge_files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "-F", "-f", *(f"--{k}={home}/munge.{v}" for k, v in munge_files.items())]
    with ExitStack() as stack:
        for command in (munged, ["slurmctld", "-D"], ["slurmd", "-D", "-N", "localhost"]):
            log = stack.enter_context((home / f"{command[0]}.log").open("w"))
            daemon = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(daemon.terminate)
            wait_for("munge", (home / "munge.socket").exists)
        wait_for("the node", lambda: output("sinfo", "-h", "-o", "%t") == "idle", 60)
        try:
            yield
        finally:
            output("scancel", "--signal=KILL", "--full", "--partition=main")
            output("scancel", "--partition=main")
            wait_for("the queue to empty", lambda: not output("squeue", "-h"))


def prove(home: Path) -> None:
    dataset = write_dataset(home / "files", 8, size=(40, 52), bands=16, registered=True)
    fusion.prepare(dataset, home / "boards.h5")
    (home / "slow.py").write_text(PLUGIN)
    (home / "study.yaml").write_text(STUDY)
    ablate = [sys.executable, "-m", "fusion", "ablate", str(home / "study.yaml")]
    ablate += ["--data", str(home / "boards.h5"), "--plugin", str(home / "slow.py"), "--out"]
    cluster, local = home / "on slurm", home / "local"

    with subprocess.Popen([*ablate, cluster, "--slurm"]) as first:
        try:
            checkpoint = "runs/slow*/resume.ckpt"
            wait_for(
                "a checkpoint", lambda: first.poll() is not None or any(cluster.glob(checkpoint))
            )
            assert first.poll() is None, "The study ended before it could be interrupted."
        finally:
            first.kill()
    job = min(output("squeue", "--array", "-h", "-o", "%i").split())
    subprocess.run(["scancel", "--signal=USR2", job], check=True)
    subprocess.run([*ablate, cluster, "--slurm"], check=True)

    log = next(cluster.glob("logs/slow*.log")).read_text()
    resumed = re.search(r"Resuming from step (\d+)", log)
    assert resumed, log
    assert len(list(cluster.glob("slurm/*_submission.sh"))) == 1, "The array was submitted twice."
    subprocess.run([*ablate, local], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    scores = [pandas.read_csv(f / "results.csv").drop(columns="seconds") for f in (cluster, local)]
    pandas.testing.assert_frame_equal(*scores, check_exact=True)
    print(
        f"Job {job} requeued and resumed from step {resumed[1]}. All scores equal the local ones."
    )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the daemons stop too.
    with tempfile.TemporaryDirectory() as folder, slurm(Path(folder)):
        prove(Path(folder))
