"""A study's workers end with it."""

import signal

import psutil

from tests.faults.processes import Command

PLUGIN = """
import os, pathlib, time
from torch import nn
from registry import register_encoder

@register_encoder("endless")
class Endless(nn.Identity):
    def __init__(self, modality):
        pathlib.Path(__file__).with_name(f"{os.getpid()}.pid").touch()
        time.sleep(600)
"""


def test_a_killed_study_leaves_no_worker(tiny_store, tmp_path):
    (tmp_path / "endless.py").write_text(PLUGIN)
    settings = ["only=hsi", "seed=0", "model.encoders.hsi=endless", "train.accelerator=cpu"]
    places = ["--data", tiny_store.path, "--out", tmp_path / "out"]
    plugin = ["--plugin", tmp_path / "endless.py"]
    study = Command("ablate", "modalities", *places, *plugin, *settings, "--jobs", 2)
    while not any(tmp_path.glob("*.pid")):
        assert study.runs_after(0.2), study.result()

    worker = psutil.Process(int(next(tmp_path.glob("*.pid")).stem))
    study.send(signal.SIGKILL)
    psutil.wait_procs([worker], timeout=3)
    has_ended = not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    if not has_ended:
        worker.kill()
    assert has_ended
