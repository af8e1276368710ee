"""The rules that choose a recipe's settings from a store's facts. docs/fitting.md lists them."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fusion.recipe.facts import Choice, Facts
from fusion.store.reader import StoredModality

BACKBONE_CHANNELS = 16
"""Up to this many channels are given to a pretrained backbone, and more are read as spectra."""

OBJECT_PIXELS = 28
"""How many of its own pixels an object should be across for a backbone to know it."""

LARGE_CUBE = 16_000_000
"""Values in one sample's cube. From here on, the time to label a sample sets the model's size."""


def encoders(facts: Facts, inputs: Sequence[str]) -> Iterator[Choice]:
    for name in inputs:
        modality = facts.modalities[name]
        yield _backbone(modality, facts) if _is_for_backbone(modality) else _spectral(modality)


def sizes(facts: Facts, inputs: Sequence[str]) -> Iterator[Choice]:
    if not _has_backbones(facts):
        return
    size, zoom = facts.object_size or OBJECT_PIXELS, _zoom(facts)
    step = 32 // zoom
    crop = min(max(step * round(5.5 * size / step), 96 // zoom), 160)
    batch = min(max(round(2**17 / (min(crop, facts.side) * zoom) ** 2), 6), 16)
    settings = {"train.crop": crop, "train.batch": batch, "model.widths": [32, 48, 96, 128]}
    yield Choice(settings, f"objects are about {size:.0f} px across")


def augment(facts: Facts, inputs: Sequence[str]) -> Iterator[Choice]:
    if facts.is_upright:
        moves = [{"name": "flip", "upright": True}, {"name": "affine", "degrees": 8, "zoom": 1.5}]
        yield Choice(
            {"train.augment": [*moves, "colour", "illumination"]},
            "the samples have a top and a bottom",
        )


def budget(facts: Facts, inputs: Sequence[str]) -> Iterator[Choice]:
    steps = min(max(1000 * (facts.labelled / 1e6) ** (1 / 4), 400), 3000)
    yield Choice({"train.steps": steps}, f"{facts.labelled:,} training pixels have labels")


RULES: dict[str, Callable[[Facts, Sequence[str]], Iterator[Choice]]] = {
    rule.__name__: rule for rule in (encoders, sizes, augment, budget)
}


def _is_for_backbone(modality: StoredModality) -> bool:
    return modality.is_picture or modality.channels <= BACKBONE_CHANNELS


def _has_large_cube(facts: Facts) -> bool:
    bands = max(modality.channels for modality in facts.modalities.values())
    return bands > BACKBONE_CHANNELS and bands * facts.pixels / facts.samples >= LARGE_CUBE


def _has_backbones(facts: Facts) -> bool:
    return any(map(_is_for_backbone, facts.modalities.values())) and not _has_large_cube(facts)


def _zoom(facts: Facts) -> int:
    """How many of a backbone's pixels go to a frame pixel. Enlarging pays up to twice."""
    wanted = 2 ** round(math.log2(OBJECT_PIXELS / (facts.object_size or OBJECT_PIXELS)))
    finest = max(modality.scale for modality in facts.modalities.values())
    return int(min(max(wanted, 1), max(finest, 2)))


def _backbone(modality: StoredModality, facts: Facts) -> Choice:
    name = modality.name
    encoder: dict[str, Any] = {"name": "timm", "pretrained": True}
    if _has_large_cube(facts):
        scale, reason = min(modality.scale, 2), f"{name} is a picture beside large cubes"
        encoder |= {"backbone": "resnet18.tv_in1k", "max_stride": 16, "frozen_stride": 4}
        encoder |= {"scale": 1, "logarithm": True}
    else:
        scale, reason = _zoom(facts), f"{name} is a picture"
        encoder |= {"backbone": "convnext_atto", "frozen_depthwise": True}
    return Choice({f"model.encoders.{name}": encoder, f"data.scales.{name}": scale}, reason)


def _spectral(modality: StoredModality) -> Choice:
    chain = [{"name": "pca", "components": 64}, "jitter", {"name": "spectral_1x1", "width": 16}]
    return Choice({f"model.encoders.{modality.name}": chain}, f"{modality.name} is a cube")
