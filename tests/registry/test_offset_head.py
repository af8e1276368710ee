import pytest
import torch
from torch.nn import functional

import fusion
from fusion.recipe.binding import bind
from registry import Level, collect_losses
from registry.catalogue import FUSIONS


def test_a_shift_is_found_after_training_only_on_aligned_pairs():
    torch.manual_seed(0)
    levels = dict.fromkeys(("hsi", "rgb"), (Level(4, 4),))
    head = FUSIONS["offset"].build(levels, {"window": 48, "then": "sum", "anchor": "hsi"})
    optimiser = torch.optim.Adam(head.parameters(), 0.01)

    def pair():
        scene = functional.avg_pool2d(torch.randn(4, 4, 18, 18), 3, 1)
        return scene, -scene.flip(1)

    for _ in range(60):
        photo, cube = pair()
        with collect_losses() as losses:
            head({"hsi": [cube], "rgb": [photo]})
        optimiser.zero_grad()
        losses.terms[0].value.backward()
        optimiser.step()

    photo, cube = pair()
    (fused,) = head.eval()({"rgb": [photo.roll((1, -2), (2, 3))], "hsi": [cube]})
    inner = ..., slice(4, -4), slice(4, -4)
    assert (fused - photo - cube)[inner].abs().mean().item() == pytest.approx(0, abs=0.06)


def test_a_recipe_anchors_the_head_to_the_frame(tiny_store):
    recipe = bind(fusion.load_recipe("fused-fast", ["model.fusion=offset"]), tiny_store)
    assert recipe.model.fusion.options == {"anchor": "hsi"}
