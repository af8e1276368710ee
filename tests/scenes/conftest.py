from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import fusion
from fusion.data.selection import Selection
from fusion.recipe.schema import DataConfig

CLASSES = {"wheat": 1, "woods": 2, "soil": 3, "pond": 4}
BANDS = 12
WAVELENGTHS = [400 + 20 * band for band in range(BANDS)]
TELLING = [2, 7]
"""The only bands that differ between classes."""


@dataclass
class Farm:
    """A simulated scene of square fields, and one small pond. 0 is unlabelled."""

    folder: Path
    cube: np.ndarray
    photo: np.ndarray
    truth: np.ndarray

    def store(self, name, cube=None, photo=None, labels=None, **maps):
        folder = self.folder / name
        folder.mkdir()
        np.save(folder / "cube.npy", self.cube if cube is None else cube)
        Image.fromarray(self.photo if photo is None else photo).save(folder / "photo.png")
        for part, mask in (maps or {"labels": self.truth if labels is None else labels}).items():
            Image.fromarray(mask).save(folder / f"{part}.png")
        hsi = {"path": "cube.npy", "band_axis": "last", "wavelengths": WAVELENGTHS}
        description = {
            "modalities": {"hsi": hsi, "rgb": "photo.png"},
            "registered": True,
            "classes": CLASSES,
            "ignore": 0,
        }
        files = {part: f"{part}.png" for part in maps}
        description |= {"label_maps": files} if maps else {"labels": "labels.png"}
        (folder / "dataset.yaml").write_text(yaml.safe_dump(description, sort_keys=False))
        return fusion.Store(fusion.prepare(folder, folder / "scene.h5").path)

    @property
    def maps(self):
        """A tenth of the labelled pixels, scattered, and the rest."""
        is_train = np.random.default_rng(1).random(self.truth.shape) < 0.1
        return {"train": self.truth * is_train, "test": self.truth * ~is_train}


@pytest.fixture(scope="package")
def farm(tmp_path_factory):
    random = np.random.default_rng(0)
    kinds = random.integers(1, 4, (6, 7)).repeat(12, 0).repeat(12, 1).astype(np.uint8)
    kinds[26:34, 30:46] = 4
    rows, columns = np.indices(kinds.shape) % 12
    truth = kinds * (((rows > 0) & (columns > 0)) | (kinds == 4))

    cube = random.normal(0.4, 0.03, (*kinds.shape, BANDS)).astype(np.float32)
    cube[..., TELLING] += 0.15 * np.stack([kinds % 2, kinds > 2], 2)
    photo = 40 * kinds.repeat(2, 0).repeat(2, 1)[..., None] + random.integers(
        60, size=(144, 168, 3)
    )
    return Farm(tmp_path_factory.mktemp("farm"), cube, photo.astype(np.uint8), truth)


@pytest.fixture(scope="package")
def whole(farm):
    """Every label in one file, for the product to split."""
    return farm.store("whole")


@pytest.fixture(scope="package")
def mapped(farm):
    return farm.store("mapped", **farm.maps)


@pytest.fixture(scope="package")
def brief():
    return ["train.steps=25", "train.crop=24", "train.batch=4"]


@pytest.fixture(scope="package")
def mapped_run(mapped, brief):
    return fusion.train("fused", mapped, mapped.path.parent / "run", brief)


@pytest.fixture
def select():
    def selection(store, **settings):
        return Selection(store, DataConfig(scales={"hsi": 1, "rgb": 2}, **settings))

    return selection


@pytest.fixture
def pixels():
    """The mask of a split's labelled pixels, on a scene that is not cut into tiles."""
    return lambda selection, split: selection.labels(split) != 255
