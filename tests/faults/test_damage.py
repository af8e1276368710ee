"""Stores and runs that were cut short, spoilt or moved."""

import shutil
import signal

import pytest

import fusion
from fusion.inference.restoring import restore
from tests.faults.processes import Command

SMALL = ["train.batch=2", "train.crop=16", "model.widths=[8,8]", "train.steps=80"]
SHARES = [0, 0.001, 0.5, 0.999]


@pytest.fixture(scope="module")
def finished(tiny_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole") / "run"
    training = Command("train", "fused-fast", "--data", tiny_store.path, "--out", folder, *SMALL)
    assert training.result()[0] == 0
    return folder


def cut_short(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


@pytest.mark.parametrize("share", SHARES)
def test_a_store_that_is_cut_short_is_refused(share, command, tiny_store, finished, tmp_path):
    store = shutil.copy(tiny_store.path, tmp_path / "cut.h5")
    cut_short(store, share)
    for words in (
        ["inspect", store],
        ["evaluate", finished, "--data", store],
        ["train", "hsi", "--data", store, "--out", tmp_path / "run"],
        ["ablate", "modalities", "--data", store, "--out", tmp_path / "study"],
    ):
        status, _, errors = command(*words)
        assert status == 1 and "cut.h5" in errors
        assert ("cut short" if share else "empty") in errors
    assert [path.name for path in tmp_path.iterdir()] == ["cut.h5"]


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("name", ["weights.safetensors", "run.json"])
def test_a_run_that_is_cut_short_is_refused(name, share, command, finished, tiny_store, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    cut_short(run / name, share)
    for words in (
        ["evaluate", run],
        ["export", run, "--out", tmp_path / "x.onnx"],
        ["train", "fused-fast", "--data", tiny_store.path, "--out", run, *SMALL],
    ):
        status, _, errors = command(*words)
        assert status == 1 and name in errors and "Copy the run again" in errors


def test_overwrite_trains_a_run_with_damaged_weights_again(finished, tiny_store, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    cut_short(run / "weights.safetensors", 0.5)
    assert restore(fusion.train("fused-fast", tiny_store, run, SMALL, overwrite=True))


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_moved_run_resumes_or_if_its_checkpoint_is_cut_short_starts_again(
    share, finished, tiny_store, tmp_path
):
    words = ["train", "fused-fast", "--data", tiny_store.path, *SMALL, "--out"]
    training = Command(*words, tmp_path / "run")
    while training.runs_after(0.002) and not (tmp_path / "run/resume.ckpt").exists():
        pass
    training.send(signal.SIGKILL).result()
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    cut_short(moved / "resume.ckpt", share)

    status, printed = Command(*words, moved).result()
    assert status == 0 and ("Resuming" if share == 1 else "cut short") in printed
    weights = {(folder / "weights.safetensors").read_bytes() for folder in (moved, finished)}
    assert len(weights) == 1


def test_a_run_works_when_it_and_its_store_have_moved(command, tiny_store, tiny_dataset, tmp_path):
    store = shutil.copy(tiny_store.path, tmp_path / "boards.h5")
    score = fusion.train("hsi", store, tmp_path / "run", [*SMALL, "train.steps=5"]).scores().miou
    run, store = (tmp_path / "run").rename(tmp_path / "a"), store.rename(tmp_path / "b.h5")

    cube = tiny_dataset.parent / "hsi/board08.hdr"
    assert command("predict", run, f"hsi={cube}", "--out", tmp_path / "result")[0] == 0
    status, _, errors = command("evaluate", run)
    assert status == 1 and "no longer at" in errors and "--data" in errors
    assert fusion.evaluate(run, store).miou == score
