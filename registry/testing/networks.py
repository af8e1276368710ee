"""Checks of the parts of a network: encoders, heads, decoders and whole models."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from registry.catalogue import (
    DECODERS,
    ENCODERS,
    FUSIONS,
    MODELS,
)
from registry.contract import Level, Modality
from registry.level_fusion import build_head, stage_of
from registry.plugin import Plugin
from registry.pyramid import as_pyramid, dry_run, example, level_of
from registry.testing.subjects import CUBE, PHOTO, Subject, plugin_of, random_map, reported

LEVELS = (Level(8, 1), Level(12, 2), Level(16, 4), Level(24, 8))
MakeMap = Callable[[Level], Tensor]


def check_encoder(encoder: Subject, modality: Modality = CUBE, **options: Any) -> None:
    """Check an encoder against the pyramid contract.

    Args:
        encoder: Its registered name, or its class.
        modality: The input to try it on. By default, a cube of 30 bands.
        **options: The plug-in's options.
    """
    plugin = plugin_of(encoder, ENCODERS)

    def build(fitted: bool) -> nn.Module:
        module = plugin.build(modality, options)
        if fitted and hasattr(module, "fit"):
            module.fit([example(level_of(modality))])
        return module

    _check_module(plugin, build, lambda make: make(level_of(modality)))


def check_fusion(head: Subject, **options: Any) -> None:
    """Check a fusion head, with two modalities and with three.

    Args:
        head: Its registered name, or its class.
        **options: The plug-in's options.
    """
    plugin = plugin_of(head, FUSIONS)
    levels = LEVELS if stage_of(plugin) == "features" else LEVELS[:1]
    for names in (("rgb", "hsi"), ("rgb", "hsi", "height")):
        _check_module(
            plugin,
            lambda _, names=names: build_head(plugin, dict.fromkeys(names, levels), options),  # type: ignore[misc]
            lambda make, names=names: {name: [*map(make, levels)] for name in names},  # type: ignore[misc]
        )


def check_decoder(decoder: Subject, **options: Any) -> None:
    """Check that a decoder turns a pyramid into one map.

    Args:
        decoder: Its registered name, or its class.
        **options: The plug-in's options.
    """
    plugin = plugin_of(decoder, DECODERS)
    _check_module(
        plugin,
        lambda _: plugin.build(LEVELS, options),
        lambda make: [*map(make, LEVELS)],
        single=True,
    )


def check_model(model: Subject, inputs: Sequence[Modality] = (PHOTO, CUBE), **options: Any) -> None:
    """Check that a whole model turns its inputs into one map.

    Args:
        model: Its registered name, or its class.
        inputs: The modalities to try it on. By default, a photo and a cube.
        **options: The plug-in's options.
    """
    plugin = plugin_of(model, MODELS)
    modalities = {modality.name: modality for modality in inputs}
    _check_module(
        plugin,
        lambda _: plugin.build(modalities, options),
        lambda make: {name: make(level_of(modality)) for name, modality in modalities.items()},
        single=True,
    )


def _check_module(
    plugin: Plugin,
    build: Callable[[bool], nn.Module],
    given: Callable[[MakeMap], Any],
    single: bool = False,
) -> None:
    with reported():
        torch.manual_seed(0)
        module = build(True)
        levels = dry_run(module, given(example), str(plugin))
    assert len(levels) == 1 or not single, f"The {plugin} must return one map, not {len(levels)}."

    # The engine pads to a multiple of the coarsest stride, which leaves odd numbers of cells.
    cell = int(
        max(levels[-1].stride, LEVELS[-1].stride, getattr(module, "stride", 1) if single else 1)
    )
    size = (3 * cell, 5 * cell)
    for count in (1, 2):
        maps = _called(plugin, module, given(partial(random_map, count=count, size=size)), size)
        _check_sizes(plugin, maps, levels, count, size)
    _check_gradients(plugin, module, maps)

    inputs = given(lambda level: random_map(level, 2, size))
    with torch.autocast("cpu", torch.bfloat16):
        _called(plugin, module, inputs, size, " in bfloat16")

    torch.manual_seed(1)
    copy = build(False)
    copy.load_state_dict(module.state_dict())
    pairs = zip(*(as_pyramid(each.eval()(inputs)) for each in (module, copy)), strict=True)
    assert all(torch.allclose(a, b, atol=1e-5) for a, b in pairs), (
        f"The {plugin} answers differently after saving and loading. "
        "Keep all that is random or fitted in parameters or buffers."
    )


def _called(
    plugin: Plugin, module: nn.Module, inputs: Any, size: tuple[int, int], how: str = ""
) -> list[Tensor]:
    try:
        maps = as_pyramid(module(inputs))
    except Exception as error:
        raise AssertionError(f"The {plugin} fails on {size} frame pixels{how}: {error}") from error
    assert all(m.isfinite().all() for m in maps), f"The {plugin} returns NaN or infinity{how}."
    return maps


def _check_sizes(
    plugin: Plugin, maps: list[Tensor], levels: Sequence[Level], count: int, size: tuple[int, int]
) -> None:
    found = [tuple(map_.shape) for map_ in maps]
    wanted = [tuple(random_map(level, count, size).shape) for level in levels]
    assert found == wanted, (
        f"On {size} frame pixels the {plugin} returns {found}, but its strides call for {wanted}. "
        "Pad its convolutions, and fix no size in advance."
    )


def _check_gradients(plugin: Plugin, module: nn.Module, maps: list[Tensor]) -> None:
    learning = {name: value for name, value in module.named_parameters() if value.requires_grad}
    total = sum((map_ * torch.randn_like(map_)).sum() for map_ in maps)
    if isinstance(total, Tensor) and total.requires_grad:
        total.backward()
    unused = [name for name, value in learning.items() if value.grad is None]
    assert not unused, f"In the {plugin}, no gradient reaches {', '.join(unused[:5])}."
    broken = [
        name for name, v in learning.items() if v.grad is not None and not v.grad.isfinite().all()
    ]
    assert not broken, f"In the {plugin}, the gradient of {', '.join(broken[:5])} is not finite."
