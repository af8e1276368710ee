import pytest
import torch
from torch.nn import functional

from registry import FusionError, Level, Modality, collect_losses, collect_maps
from registry.attention import attend
from registry.catalogue import FUSIONS, MODELS
from registry.level_fusion import build_head
from registry.models.mft import LOGIT_LIMIT, _Tokeniser
from registry.testing import check_model

PATCHES = {"coupled_cnn": 11, "hybridsn": 25, "spectralformer": 7, "mft": 15}
"""MFT's tokens sum up 11 × 11 pixels, after two 3 × 3 convolutions."""
INPUTS = {"height.model": Modality("height.model", 1), "swir": Modality("swir", 37)}


def test_attention_is_pytorchs():
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 5, 8), torch.randn(4, 5, 8), torch.randn(4, 5, 8)
    by_head = [one.view(-1, 5, 2, 4).permute(1, 2, 0, 3) for one in (queries, keys, values)]
    expected = functional.scaled_dot_product_attention(*by_head).permute(2, 0, 1, 3).flatten(2)
    assert torch.allclose(attend(queries, keys, values, 2)[0], expected, atol=1e-5)


def test_mfts_running_sums_give_the_tokens_of_each_patch():
    torch.manual_seed(0)
    tokeniser, features = _Tokeniser(8, 3, 5), 4 * torch.randn(1, 8, 9, 9)
    patch = features[:, :, 1:6, 3:8]
    logits = LOGIT_LIMIT * (tokeniser.logits(patch) / LOGIT_LIMIT).tanh()
    expected = logits[0].flatten(1).softmax(1) @ tokeniser.values(patch)[0].flatten(1).T
    assert torch.allclose(tokeniser(features)[:, 0, 3, 5], expected, atol=1e-4)


@pytest.mark.parametrize(("name", "side"), PATCHES.items())
def test_a_pixel_depends_on_its_own_patch_and_on_every_channel(name, side):
    torch.manual_seed(0)
    network = MODELS[name].build(INPUTS, {}).eval()
    inputs = {n: torch.randn(1, m.channels, 29, 29, requires_grad=True) for n, m in INPUTS.items()}
    features = network(inputs)[..., 14, 14]
    (features * torch.randn_like(features)).sum().backward()

    seen = inputs["swir"].grad[0].any(0).nonzero()
    assert (seen.min(), seen.max()) == (14 - side // 2, 14 + side // 2)
    assert all(values.grad[0].flatten(1).any(1).all() for values in inputs.values())


@pytest.mark.parametrize("name", PATCHES)
def test_a_network_takes_one_narrow_modality(name):
    check_model(name, [Modality("radar", 2)])


def test_a_patch_without_a_middle_is_refused():
    with pytest.raises(FusionError, match="odd number"):
        MODELS["mft"].build(INPUTS, {"patch": 8})


def test_coupled_cnn_has_a_head_on_each_modality():
    network = MODELS["coupled_cnn"].build(INPUTS, {})
    with collect_losses() as losses:
        network({name: torch.randn(1, one.channels, 4, 4) for name, one in INPUTS.items()})
    assert {term.name for term in losses.supervised} == {f"{name}_head" for name in INPUTS}


@pytest.mark.parametrize(("name", "reached"), [("gemini", 1), ("bcaf", 4), ("cmx", 64)])
def test_a_head_reaches_a_pixel_a_cell_or_everything(name, reached):
    torch.manual_seed(0)
    levels = [Level(6, 1), Level(5, 2)]
    head = build_head(FUSIONS[name], {"a": levels, "b": levels}, {}).eval()
    photo, cube = ([torch.randn(1, 6, 8, 8), torch.randn(1, 5, 4, 4)] for _ in range(2))
    cube[0].requires_grad_()
    with collect_maps() as shown:
        fused = head({"a": photo, "b": cube})[0]
    (fused[0, :, 3, 4] * torch.randn(6)).sum().backward()

    assert cube[0].grad[0].any(0).sum() == reached
    assert len(shown) == 2 and all(((m >= 0) & (m <= 1)).all() for _, m in shown)


def test_spectralformers_skip_can_bypass_two_layers():
    torch.manual_seed(0)
    network = MODELS["spectralformer"].build(INPUTS, {}).eval().requires_grad_(False)
    inputs = {name: torch.randn(1, one.channels, 4, 4) for name, one in INPUTS.items()}
    network.skips.fill_(30)
    before = network(inputs)
    network.layers[1].out.weight.normal_()
    assert torch.allclose(network(inputs), before, atol=1e-4)
    network.skips.zero_()
    assert not torch.allclose(network(inputs), before, atol=1e-2)
