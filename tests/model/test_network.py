from itertools import product

import pytest
import torch

from fusion import load_recipe
from fusion.model.network import Network
from fusion.recipe.schema import ModelConfig
from fusion.tasks.segment.task import Segment
from registry import FusionError, Modality
from registry.catalogue import DECODERS, ENCODERS, FUSIONS
from registry.testing import CUBE, PHOTO

PAIR = {"rgb": PHOTO, "hsi": CUBE}
SMALL = {"name": "plain_cnn", "widths": [4, 8]}


def network_of(modalities=PAIR, **config):
    config = ModelConfig(**{"widths": [8, 8, 12], "pretrained": False} | config)
    return Network(modalities, config, Segment("abcd").output_layer)


def inputs_for(network, count, size):
    return {
        name: torch.rand(count, m.channels, size[0] * m.scale, size[1] * m.scale)
        for name, m in network.modalities.items()
    }


def assert_takes_a_step(network, size=(13, 18)):
    network.fit({name: [values] for name, values in inputs_for(network, 1, (16, 16)).items()})
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(inputs_for(network, 1, size))
    assert logits.shape == (1, 4, *size)
    logits.float().square().mean().backward()
    gradients = [value.grad for value in network.parameters() if value.grad is not None]
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize(("encoder", "head"), list(product(ENCODERS.all(), FUSIONS.all())))
def test_every_encoder_works_with_every_head(encoder, head):
    spec = {"name": encoder} | ({"backbone": "test_resnet"} if encoder == "timm" else {})
    assert_takes_a_step(network_of(encoders={"rgb": SMALL, "hsi": spec}, fusion=head))


@pytest.mark.parametrize(("head", "decoder"), list(product(FUSIONS.all(), DECODERS.all())))
def test_every_head_works_with_every_decoder_on_three_modalities(head, decoder):
    modalities = PAIR | {"height.map": Modality("height.map", 1, scale=4)}
    encoders = {"rgb": SMALL, "height.map": "spectral_1x1", "hsi": ["snv", "pca", SMALL]}
    assert_takes_a_step(network_of(modalities, encoders=encoders, fusion=head, decoder=decoder))


@pytest.mark.parametrize("size", [(1, 1), (1, 37), (33, 2)])
@pytest.mark.parametrize("config", [{}, {"network": "exchange"}, {"widths": None}])
def test_logits_land_on_the_frame_at_any_size(size, config):
    assert_takes_a_step(network_of(encoders={"rgb": SMALL, "hsi": "snv"}, **config), size)


def test_two_modalities_can_share_one_encoder():
    pair = {name: Modality(name, 1) for name in ("template", "tested")}
    shared = network_of(
        pair, encoders={"template": SMALL, "tested": {"name": "same_as", "modality": "template"}}
    )
    assert shared.body.encoders.chain("template") is shared.body.encoders.chain("tested")
    assert_takes_a_step(shared)


def test_nothing_can_follow_a_pyramid_in_a_chain():
    with pytest.raises(FusionError, match="'plain_cnn' returns 2 maps"):
        network_of(encoders={"hsi": [SMALL, "snv"]})


def test_half_precision_counts_are_standardised_without_overflow():
    network = network_of(encoders={"hsi": "identity"})
    counts = (torch.rand(2, 30, 16, 16) * 60000).half()
    network.fit({"hsi": [counts.float()]})
    assert torch.allclose(
        network.eval()({"hsi": counts}), network({"hsi": counts.float()}), atol=0.02
    )


@pytest.mark.parametrize(
    ("model", "published"),
    [
        ("unet", (31_037_828, 31_159_364)),
        ("resunet", (13_043_204, 13_286_276)),
        ("attention_unet", (34_878_768, 35_000_304)),
        ("deeplabv3plus", (59_339_940, 60_001_636)),
    ],
)
def test_parameter_counts_are_the_papers(model, published):
    modalities = {"rgb": Modality("rgb", 3), "hsi": Modality("hsi", 214)}
    for recipe, expected in zip(("rgb", "patches"), published, strict=True):
        config = load_recipe(f"paper/{recipe}-{model}").model
        network = Network(modalities, config, Segment("abcd").output_layer)
        assert sum(p.numel() for p in network.parameters()) == pytest.approx(expected, rel=0.001)
