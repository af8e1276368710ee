"""Parameters and speed of every built-in encoder, head and decoder.

    python scripts/benchmark_plugins.py

Each replaces one part of a small fused network, on a 214-band cube with a photo at scale 2. Rates
are of the network alone, unfolded, on a batch of four 64×64 crops.
"""

import numpy as np
import torch
from benchmark_train import BANDS, CLASSES, seconds

from fusion.model.hardware import choose_hardware
from fusion.model.network import Network
from fusion.recipe.schema import ModelConfig
from fusion.tasks.segment.task import Segment
from registry import Modality
from registry.catalogue import DECODERS, ENCODERS, FUSIONS

MODALITIES = {
    "rgb": Modality("rgb", 3, scale=2),
    "hsi": Modality("hsi", BANDS, tuple(np.linspace(427, 1000, BANDS).tolist())),
}
ENCODED = {"rgb": "strided", "hsi": "spectral_1x1"}
BATCH, SIDE = 4, 64


def changes():
    for name in ENCODERS.all():
        yield "cube's encoder", name, {"encoders": ENCODED | {"hsi": name}}
    for kind, key, catalogue in (
        ("head", "fusion", FUSIONS),
        ("decoder", "decoder", DECODERS),
    ):
        yield from ((kind, name, {key: name}) for name in catalogue.all())
    yield "whole model", "exchange", {"network": "exchange"}


def measure(change):
    hardware = choose_hardware()
    config = ModelConfig(**{"encoders": ENCODED, "fusion": "sum", "pretrained": False} | change)
    network = Network(MODALITIES, config, Segment(range(CLASSES)).output_layer).to(hardware.device)
    inputs = {
        name: torch.rand(
            BATCH, SIDE * m.scale, SIDE * m.scale, m.channels, device=hardware.device
        ).permute(0, 3, 1, 2)
        for name, m in MODALITIES.items()
    }

    def forward():
        with hardware.autocast():
            return network(inputs)

    training = seconds(lambda: forward().float().mean().backward(), 4)
    network.eval()
    predicting = seconds(torch.inference_mode()(forward), 4)
    megapixels = BATCH * SIDE**2 / 1e6
    return (
        sum(p.numel() for p in network.parameters()),
        megapixels / training,
        megapixels / predicting,
    )


def main():
    print("| part | plug-in | network's parameters | training, Mpx/s | prediction, Mpx/s |")
    print("|---|---|--:|--:|--:|")
    for kind, name, change in changes():
        parameters, training, predicting = measure(change)
        print(f"| {kind} | `{name}` | {parameters:,} | {training:.2f} | {predicting:.2f} |")


if __name__ == "__main__":
    main()
