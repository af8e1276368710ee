import os
from pathlib import Path

import pytest

import fusion

os.environ["WANDB_ERROR_REPORTING"] = "false"
if "PYTEST_XDIST_WORKER" in os.environ:
    # Workers that each took every core would spend their time waiting for one another.
    os.environ["OMP_NUM_THREADS"] = "1"
# With more threads a study starts workers, which a test's patches do not reach.
os.environ.setdefault("OMP_NUM_THREADS", str(min(os.cpu_count() or 1, 4)))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets. Tests that ask for it skip where it is absent."""
    folder = os.environ.get("FUSION_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FUSION_TEST_DATA does not name a folder")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory):
    """The dataset.yaml of eight small simulated boards whose cameras are registered."""
    from fusion.simulate.dataset import write_dataset

    return write_dataset(
        tmp_path_factory.mktemp("tiny"), 8, size=(40, 52), bands=16, registered=True
    )


@pytest.fixture(scope="session")
def tiny_store(tiny_dataset):
    fusion.prepare(tiny_dataset, tiny_dataset.with_name("boards.h5"))
    return fusion.Store(tiny_dataset.with_name("boards.h5"))


@pytest.fixture(scope="session")
def quick():
    """Overrides that make any recipe take a moment, with no download."""
    return ["model.pretrained=false", "train.steps=4", "train.batch=2", "train.crop=24"]


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Code for a GPU is tested on the CPU too. Without a GPU, its own case skips."""
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device(request.param)


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `fusion ...` in this process. Gives the exit status, standard output and errors."""
    from fusion.cli.main import main

    def run(*words):
        monkeypatch.setattr("sys.argv", ["fusion", *map(str, words)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        message = stop.value.code
        return (1, out, err + message) if isinstance(message, str) else (message or 0, out, err)

    return run


@pytest.fixture
def offline_wandb(monkeypatch):
    import wandb

    monkeypatch.setenv("WANDB_MODE", "offline")
    yield
    wandb.teardown()


@pytest.fixture
def scratch_registry(monkeypatch):
    """Whatever a test registers is forgotten after it."""
    from registry import loading
    from registry.catalogue import CATALOGUES

    for catalogue in CATALOGUES.values():
        monkeypatch.setattr(catalogue, "_plugins", catalogue.all())
    monkeypatch.setattr(loading, "_loaded", dict(loading._loaded))
