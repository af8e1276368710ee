"""Real-valued targets in a store, and the conformance check of a task that learns them."""

from dataclasses import dataclass

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from torchmetrics import MeanAbsoluteError

import fusion
from fusion.data.selection import Selection
from fusion.recipe.schema import DataConfig
from fusion.testing import check_task
from registry import FusionError, register_task

SHAPE = (24, 32)
RECIPE = {"model.encoders.rgb": "plain_cnn", "model.widths": [4], "train.crop": 16}


def prepared(folder, targets, entry=""):
    random = np.random.default_rng(0)
    for number, target in enumerate(targets):
        photo = random.integers(256, size=(*SHAPE, 3), dtype=np.uint8)
        Image.fromarray(photo).save(folder / f"s{number}.png")
        tifffile.imwrite(folder / f"s{number}.tif", target)
    (folder / "dataset.yaml").write_text(
        f"modalities:\n  rgb: '{{id}}.png'\n  depth: {{path: '{{id}}.tif', target: true{entry}}}"
    )
    fusion.prepare(folder, folder / "store.h5")
    return fusion.Store(folder / "store.h5")


@pytest.mark.parametrize(
    ("dtype", "high"), [("f4", 1), ("f4", 5e5), ("f8", 3000), ("u2", 900), ("u1", 100), ("i2", 900)]
)
def test_a_target_keeps_the_numbers_of_its_files(dtype, high, tmp_path):
    targets = (high * np.random.default_rng(1).random((6, *SHAPE))).astype(dtype)
    targets[1] = targets[2] = 0
    targets[3] //= 50
    store = prepared(tmp_path, targets)

    assert list(store.modalities) == ["rgb"] and sum(map(len, store.split().values())) == 6
    selection = Selection(store, DataConfig(scales={"rgb": 1}))
    for number, expected in enumerate(targets):
        assert selection.target(f"s{number}", "depth")[0] == pytest.approx(expected, rel=1e-6)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("depth"), np.random.default_rng(1).random((6, *SHAPE)))


def test_withheld_labels_withhold_the_target(store):
    selection = Selection(store, DataConfig(scales={"rgb": 1}, label_share=0.5))
    assert np.isnan(selection.target(selection.unlabelled[0], "depth")).all()
    with pytest.raises(FusionError, match="no target 'rgb'"):
        selection.target("s0", "rgb")


@dataclass
class Careless(fusion.Task):
    """Its loss counts the pixels whose truth is unknown."""

    def truth(self, selection, sample, drawn_on=None):
        return selection.target(sample, "depth")

    def output_layer(self, channels):
        return torch.nn.Conv2d(channels, 1, 1)

    def loss(self, counts):
        return torch.nn.L1Loss()

    def metrics(self):
        return {"mae": MeanAbsoluteError()}


class Flat(Careless):
    def truth(self, selection, sample, drawn_on=None):
        return super().truth(selection, sample)[0]


@pytest.mark.parametrize(
    ("kind", "cause"),
    [(Careless, "are NaN"), (Flat, r"\(outputs, rows, columns\)"), (object, "subclass")],
)
def test_the_conformance_check_names_the_fault(kind, cause, store, scratch_registry):
    register_task("depth")(type("Depth", (kind,), {"__module__": __name__}))
    with pytest.raises(AssertionError, match=cause):
        check_task("rgb", store, RECIPE | {"task": "depth"})


def test_a_target_of_whole_numbers_takes_a_scale_and_one_type(tmp_path):
    targets = list(np.random.default_rng(1).integers(101, size=(4, *SHAPE), dtype="u1"))
    selection = Selection(prepared(tmp_path, targets, ", divide_by: 100"), DataConfig())
    assert selection.target("s0", "depth")[0] == pytest.approx(targets[0] / 100)
    with pytest.raises(FusionError, match="uint16 and uint8"):
        prepared(tmp_path, [*targets, targets[0].astype("u2")])
