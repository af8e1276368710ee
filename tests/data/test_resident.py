import pytest
import torch

from fusion import load_recipe
from fusion.data.resident import ResidentCrops, fits_in
from fusion.training.loop import set_up
from fusion.training.plan import plan_run


def crops_of(recipe, store, *overrides):
    settings = ["model.pretrained=false", "train.batch=6", "train.crop=32", *overrides]
    return set_up(plan_run(load_recipe(recipe, settings), store)).data.crops


@pytest.mark.parametrize(
    ("recipe", "setting"),
    [
        ("fused-fast", "seed=0"),
        ("fused-fast", "data.scales.hsi=2"),
        ("fused-fast", "train.augment.1.zoom=3"),
        ("detect-fused", "data.reductions=[1,2]"),
    ],
)
def test_the_device_cuts_the_processors_crops(recipe, setting, tiny_store, device):
    crops = crops_of(recipe, tiny_store, setting)
    resident = ResidentCrops(crops, device)
    for step in range(4):
        found, expected = resident[step], crops[step]
        assert torch.equal(found.labels, expected.labels)
        assert torch.equal(found.values["hsi"].cpu(), expected.values["hsi"])
        assert (found.values["rgb"].cpu().int() - expected.values["rgb"]).abs().max() <= 1


def test_no_step_of_the_cut_leaves_the_device(tiny_store):
    batch = ResidentCrops(crops_of("fused-fast", tiny_store), torch.device("meta"))[0]
    assert all(values.is_meta for values in batch.real().inputs.values())


def test_boards_stay_on_the_processor_unless_there_is_room(tiny_store):
    crops = crops_of("fused-fast", tiny_store)
    assert fits_in(crops, 10**9)
    assert not fits_in(crops, 10**6)
