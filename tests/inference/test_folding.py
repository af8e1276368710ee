"""Every built-in plug-in gives the same logits when it is split, folded and tiled."""

import numpy as np
import pytest
import torch
from einops.layers.torch import Rearrange
from torch import nn

from fusion.data.view import View
from fusion.inference.backends.folding import FusedConvolution
from fusion.inference.backends.pytorch import FoldedNetwork
from fusion.inference.backends.splitting import split
from fusion.model.hardware import Hardware
from fusion.model.network import Network
from fusion.recipe.schema import DataConfig, ModelConfig, PredictConfig
from fusion.store.reader import StoredScene
from registry import Modality, register_encoder

MODALITIES = {
    "rgb": Modality("rgb", 3, scale=2),
    "hsi": Modality("hsi", 16, tuple(map(float, range(400, 1001, 40)))),
}
USUAL = {"encoders": {"rgb": "plain_cnn", "hsi": "spectral_1x1"}, "widths": [8, 8]}
CHAINS = [
    ["snv", "pca", "residual_cnn"],
    ["pca", "jitter", {"name": "spectral_1x1", "width": 8, "layers": 2}],
    ["derivative", "spectral_1d"],
    ["spectral_3d"],
    ["wavelength"],
    [{"name": "pca", "fit_on": "cube", "components": 3}],
    ["true_colour", {"name": "timm", "pretrained": False, "max_stride": 8}],
]
CONFIGS = [
    *({"encoders": {"hsi": chain}} for chain in CHAINS),
    *({"fusion": head} for head in ("early", "late", "cross_attention")),
    *({"decoder": decoder} for decoder in ("attention_unet", "resunet", "linknet")),
    {"network": "exchange", "encoders": dict.fromkeys(MODALITIES, "identity")},
]


def count(kind, *modules):
    return sum(isinstance(layer, kind) for module in modules for layer in module.modules())


@pytest.mark.parametrize("config", CONFIGS, ids=str)
@torch.no_grad()
def test_rearranging_a_network_keeps_its_logits(config):
    torch.manual_seed(0)
    network = Network(MODALITIES, ModelConfig(**USUAL | config), lambda n: nn.Conv2d(n, 3, 1))
    scales = {name: int(one.scale) for name, one in network.modalities.items()}
    inputs = {
        name: torch.rand(1, MODALITIES[name].channels, 37 * scale, 301 * scale)
        for name, scale in scales.items()
    }
    network.fit({name: [values] for name, values in inputs.items()})
    network(inputs)  # This moves the batch norms' statistics away from 0 and 1.
    expected = network.eval()(inputs)[0].numpy()

    arrays = {name: values[0].permute(1, 2, 0).numpy() for name, values in inputs.items()}
    scene = StoredScene((37, 301), dict.fromkeys(arrays, 1), arrays, ())
    for bfloat16, tolerance in ((False, 1e-3), (True, 0.1)):
        engine = FoldedNetwork(network, Hardware(torch.device("cpu"), bfloat16))
        # `folded` gives up quietly where its answer would differ, so count what it merged.
        parts = [engine._rest, *engine._stems.values()]
        assert count(nn.BatchNorm2d, *parts) < count(nn.BatchNorm2d, network) / 2
        if torch.backends.mkldnn.is_available():
            assert count(nn.Conv2d, engine._rest) == 0 < count(FusedConvolution, engine._rest)
        tiling = PredictConfig(tile=None if bfloat16 or engine.reach.pixels is None else 64)
        (strip,) = engine.strips(View(scene, DataConfig(scales=scales)), tiling)
        assert np.abs(strip.logits - expected).max() <= tolerance * np.abs(expected).max()


def test_linear_stems_become_one_matrix():
    config = ModelConfig(encoders={"hsi": ["pca", "jitter", {"name": "spectral_1x1", "width": 8}]})
    fronts, _ = split(Network(MODALITIES, config, lambda n: nn.Conv2d(n, 3, 1)))
    assert fronts["hsi"].matrix.shape == (16, 8)
    assert [type(layer) for layer in fronts["hsi"].stems] == [nn.ReLU]


def test_a_stem_that_moves_its_axes_is_folded_too(scratch_registry):
    @register_encoder("dense")
    def dense(modality):
        there, back = Rearrange("b c h w -> b h w c"), Rearrange("b h w c -> b c h w")
        return nn.Sequential(there, nn.Linear(modality.channels, 4), back, nn.GELU())

    test_rearranging_a_network_keeps_its_logits({"encoders": {"hsi": "dense"}})
