from functools import cache

import numpy as np
import pytest

import fusion
from fusion.io.raster import open_raster
from fusion.simulate.dataset import write_dataset


@pytest.fixture(scope="session")
def loose_dataset(tmp_path_factory):
    """Simulated boards whose cameras are not registered."""
    return write_dataset(tmp_path_factory.mktemp("loose"), 5, size=(64, 80), bands=16)


@pytest.fixture(scope="session")
def trained(tiny_store, loose_dataset, tmp_path_factory):
    """Gives a briefly trained run of a recipe, and trains each only once."""
    loose_store = loose_dataset.with_name("boards.h5")
    fusion.prepare(loose_dataset, loose_store)

    @cache
    def run(recipe, *overrides, registered=True):
        brief = ["model.pretrained=false", "train.steps=30", "train.batch=4", "train.crop=24"]
        brief += ["train.rate=0.01", "train.augment=flip"]
        store = tiny_store if registered else loose_store
        return fusion.train(recipe, store, tmp_path_factory.mktemp("run"), [*brief, *overrides])

    return run


@pytest.fixture(scope="session")
def files(tiny_dataset):
    folder = tiny_dataset.parent
    return {"rgb": folder / "rgb/board08.jpg", "hsi": folder / "hsi/board08.hdr"}


@pytest.fixture(scope="session")
def cube(files):
    return open_raster(files["hsi"]).read()


@pytest.fixture(scope="session")
def photo(files):
    return open_raster(files["rgb"]).pixels()


@pytest.fixture(scope="session")
def long_cube(cube):
    return np.tile(cube, (7, 3, 1))[:-3, :-5]
