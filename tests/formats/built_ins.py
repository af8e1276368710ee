"""What each built-in plug-in computes from fixed inputs, with its default options.

    python tests/formats/built_ins.py

This adds new built-ins, and those whose `revision` was raised, to built_ins.json.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import torch

from registry import UNLABELLED, Batch, Geometric, Level, Modality
from registry.catalogue import CATALOGUES
from registry.feature import Extractor
from registry.level_fusion import build_head, stage_of
from registry.pyramid import as_pyramid, level_of

KEPT = Path(__file__).with_suffix(".json")
PHOTO = Modality("rgb", 3)
CUBE = Modality("hsi", 72, tuple(np.linspace(400.0, 1000.0, 72).tolist()))
BOTH = {"rgb": PHOTO, "hsi": CUBE}
LEFT_OUT = ("photo_effects",)
"""kornia draws these effects, and its releases draw differently."""
LEVELS = (Level(8, 1), Level(12, 2), Level(16, 4), Level(24, 8))


def values(level, seed=0):
    """Channels of falling variance, so that their principal components are well defined."""
    side = int(32 / level.stride)
    noise = np.random.RandomState(seed).rand(2, level.channels, side, side)
    return torch.tensor(noise * np.linspace(1, 0.1, level.channels)[:, None, None]).float()


def inputs_of(modalities):
    return {one.name: values(level_of(one), seed) for seed, one in enumerate(modalities.values())}


def without_download(plugin):
    return {"pretrained": False} if "pretrained" in plugin.options else {}


def encoder(plugin):
    module, given = plugin.build(CUBE, without_download(plugin)), values(level_of(CUBE))
    if hasattr(module, "fit"):
        module.fit(list(given.split(1)))
    return module, module(given)


def fusion(plugin):
    levels = LEVELS if stage_of(plugin) == "features" else LEVELS[:1]
    module = build_head(plugin, dict.fromkeys(BOTH, levels), {})
    return module, module({n: [values(one, i) for one in levels] for i, n in enumerate(BOTH)})


def decoder(plugin):
    module = plugin.build(LEVELS, {})
    return module, module([values(level) for level in LEVELS])


def model(plugin):
    compares = plugin.factory.__module__.endswith("comparison")
    modalities = {"rgb": PHOTO, "template": Modality("template", 3)} if compares else BOTH
    module = plugin.build(modalities, without_download(plugin))
    return module, module(inputs_of(modalities))


def loss(plugin):
    labels = torch.arange(2 * 32 * 32).view(2, 32, 32) % 3
    labels[:, 0] = UNLABELLED
    return None, plugin.build([900, 90, 10], {})(4 * values(Level(3, 1)), labels).view(1, 1, 1, 1)


def augmentation(plugin):
    step, random = plugin.build(BOTH, {}), np.random.default_rng(0)
    if isinstance(step, Geometric):
        return None, torch.tensor(np.array([[step.matrix(random) for _ in range(8)]]))
    return None, list(step(Batch(inputs_of(BOTH), torch.zeros(2, 32, 32).long())).inputs.values())


def feature(plugin):
    modality = CUBE if plugin.factory.__module__.endswith("spectral") else PHOTO
    windows = values(level_of(modality)).movedim(1, 3).contiguous().numpy()
    return None, torch.tensor(Extractor(modality, [(plugin, {})])(windows))[None, None]


KINDS = {
    one.__name__: one for one in (encoder, fusion, decoder, model, loss, augmentation, feature)
}


def built_ins():
    return {
        f"{kind}/{name}": plugin
        for kind in KINDS
        for name, plugin in CATALOGUES[kind].all().items()
        if plugin.factory.__module__.startswith("registry.") and name not in LEFT_OUT
    }


@torch.no_grad()
def result_of(plugin):
    """The size of its answer and three projections of it, and a hash of its weights' names."""
    torch.manual_seed(0)
    module, answer = KINDS[plugin.kind](plugin)
    flat = torch.cat([one.flatten() for one in as_pyramid(answer)]).double().numpy()
    size = np.linalg.norm(flat)
    directions = np.random.RandomState(0).randn(3, len(flat))
    state = module.state_dict() if module is not None else {}
    weights = sorted((name, tuple(weight.shape)) for name, weight in state.items())
    return {
        "revision": getattr(plugin.factory, "revision", 1),
        "weights": hashlib.sha256(repr(weights).encode()).hexdigest()[:8],
        "answer": [round(float(x), 5) for x in (np.log(size), *(directions @ flat / size))],
    }


if __name__ == "__main__":
    kept = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    for key, plugin in built_ins().items():
        if kept.get(key, {}).get("revision", 0) < getattr(plugin.factory, "revision", 1):
            kept[key] = result_of(plugin)
    lines = (f"{json.dumps(key)}: {json.dumps(kept[key])}" for key in sorted(kept))
    KEPT.write_text("{\n" + ",\n".join(lines) + "\n}\n")
