"""Whatever stops a command, nothing finished is lost and nothing half-written passes for whole."""

import json
import random
import shutil
import signal
import time
from dataclasses import dataclass

import h5py
import pytest

import fusion
from fusion.simulate.dataset import write_dataset
from tests.faults.processes import Command

KILLS = 20
SMALL = ["train.batch=2", "train.crop=16", "model.widths=[8,8]", "train.validate_every=10"]


def stores_in(out):
    """By name, the content of each finished result."""
    if not out.exists():
        return {}
    fusion.Store(out)
    arrays = {}
    with h5py.File(out) as file:
        file["boards"].visititems(
            lambda name, node: arrays.update({name: node[()].tobytes()} if "/v" in name else {})
        )
    return arrays


def runs_in(out):
    found = {}
    for record in out.rglob("run.json"):
        run = fusion.open_run(record.parent)
        if run.record.outcome:
            found[run.record.identity] = (run.folder / "weights.safetensors").read_bytes()
        for path in run.folder.glob("scores/[!.]*"):
            found[run.record.identity, path.name] = json.loads(path.read_bytes())
    return found


def studies_in(out):
    found = runs_in(out)
    if (out / "report.html").exists():
        assert (out / "report.html").read_text("utf-8").rstrip().endswith("</html>")
        assert not json.loads((out / "summary.json").read_bytes())["unfinished"]
    return found


@dataclass
class Job:
    words: list
    name: str
    results_in: object
    expected: dict = None
    seconds: float = 0

    def start(self, folder, **options):
        return Command(*self.words, "--out", folder / self.name, **options)

    def results(self, folder):
        return self.results_in(folder / self.name)

    def finish(self, folder):
        status, printed = self.start(folder).result()
        assert status == 0, printed
        assert self.results(folder) == self.expected

    def stopped(self, folder, number, seconds):
        """Checks what a signal leaves. Gives the exit status and what was printed."""
        before, command = self.results(folder), self.start(folder)
        command.runs_after(seconds)
        outcome = command.send(number).result()
        after = self.results(folder)
        assert before.keys() <= after.keys()
        assert all(self.expected[key] == value for key, value in after.items())
        return outcome


@pytest.fixture(scope="module", params=["prepare", "train", "ablate"])
def job(request, tiny_store, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("unbroken"), ["--data", tiny_store.path, *SMALL]
    if request.param == "prepare":
        job = Job(["prepare", write_dataset(folder, 6, size=(48, 64), bands=64)], "x.h5", stores_in)
    elif request.param == "train":
        job = Job(["train", "fused-fast", *data, "train.steps=60"], "run", runs_in)
    else:
        settings = ["base=fused-fast", "train.steps=12", "seeds=[0]", "probes=false"]
        job = Job(["ablate", "modalities", *data, *settings], "study", studies_in)

    command, start = job.start(folder), time.perf_counter()
    assert command.result()[0] == 0
    job.seconds, job.expected = time.perf_counter() - start, job.results(folder)
    assert job.expected
    return job


def test_a_kill_at_any_moment_costs_nothing_finished(job, tmp_path):
    moments, kills, folder = random.Random(0), 0, tmp_path / "0"
    while kills < KILLS:
        status, printed = job.stopped(folder, signal.SIGKILL, moments.uniform(0, job.seconds))
        if status == -signal.SIGKILL:
            kills += 1
        else:
            assert (status, job.results(folder)) == (0, job.expected), printed
            folder = tmp_path / str(int(folder.name) + 1)
    job.finish(folder)


@pytest.mark.parametrize("share", [0.15, 0.4])
def test_ctrl_c_is_named_and_the_command_goes_on(job, share, tmp_path):
    seconds = share * job.seconds
    while not (outcome := job.stopped(tmp_path, signal.SIGINT, seconds))[0]:
        shutil.rmtree(tmp_path)
        seconds /= 2
    assert outcome[0] == 130 and "Stopped by Ctrl-C" in outcome[1]
    job.finish(tmp_path)


@pytest.mark.parametrize(
    "source",
    [
        "class Doomed:\n    def __del__(self): press()\nDoomed()",
        "try: press()\nfinally: None.missing",
    ],
    ids=["dropped in a finaliser", "turned into another error"],
)
def test_a_ctrl_c_is_not_lost(source, tmp_path):
    start = "import signal, time\ndef press(): signal.raise_signal(signal.SIGINT)"
    (tmp_path / "x.py").write_text(f"{start}\n{source}\nfor _ in range(1000): time.sleep(0.01)")
    status, printed = Command("list", "--plugin", tmp_path / "x.py").result()
    assert status == 130 and "Stopped by Ctrl-C" in printed


@pytest.mark.parametrize("limit", [3000, 20_000])
def test_a_file_that_cannot_be_written_is_named(job, limit, tmp_path):
    status, printed = job.start(tmp_path, limits={"RLIMIT_FSIZE": limit}).result()
    assert status == 1
    assert "File too large" in printed and str(tmp_path) in printed
    assert all(job.expected[key] == value for key, value in job.results(tmp_path).items())
    job.finish(tmp_path)


def test_a_table_of_features_that_cannot_be_written_is_named(tiny_store, tmp_path):
    words = ["features", tiny_store.path, "--out", tmp_path / "out", "--size", 5, "--family", "rgb"]
    status, printed = Command(*words, limits={"RLIMIT_FSIZE": 9000}).result()
    assert status == 1 and "File too large" in printed
    assert not list(tmp_path.iterdir())


def test_a_second_command_on_one_output_is_refused(job, tmp_path):
    first = job.start(tmp_path)
    while first.runs_after(0.002) and len(list(tmp_path.iterdir())) < 2:
        pass
    first.send(signal.SIGSTOP)
    status, printed = job.start(tmp_path).result()
    assert first.send(signal.SIGCONT).result()[0] == 0

    assert status == 1 and "Another command is writing" in printed
    assert job.results(tmp_path) == job.expected
    assert {path.name for path in tmp_path.rglob(".*")} <= {".written"}
