"""One-line conformance checks for plug-in authors: `check_encoder("my_encoder", width=8)`.

Each takes a registered name or a class, and the plug-in's options. It checks the shapes of what is
returned, odd sizes, gradients, bfloat16, and saving and loading, and raises an `AssertionError`
that says what to change. Every built-in passes the same checks.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from registry.augmentation import Batch, Geometric
from registry.catalogue import (
    AUGMENTATIONS,
    DECODERS,
    ENCODERS,
    FEATURES,
    FUSIONS,
    LOSSES,
    MODELS,
    Catalogue,
)
from registry.contract import UNLABELLED, Level, Modality
from registry.errors import FusionError
from registry.feature import Extractor
from registry.level_fusion import build_head, stage_of
from registry.plugin import Plugin
from registry.pyramid import as_pyramid, dry_run, example, level_of

PHOTO = Modality("rgb", 3, scale=2)
CUBE = Modality("hsi", 30, tuple(np.linspace(400.0, 1000.0, 30).tolist()))
LEVELS = (Level(8, 1), Level(12, 2), Level(16, 4), Level(24, 8))

Subject = str | Callable[..., Any]
MakeMap = Callable[[Level], Tensor]


def check_encoder(encoder: Subject, modality: Modality = CUBE, **options: Any) -> None:
    plugin = _plugin(encoder, ENCODERS)

    def build(fitted: bool) -> nn.Module:
        module = plugin.build(modality, options)
        if fitted and hasattr(module, "fit"):
            module.fit([example(level_of(modality))])
        return module

    _check_module(plugin, build, lambda make: make(level_of(modality)))


def check_fusion(head: Subject, **options: Any) -> None:
    plugin = _plugin(head, FUSIONS)
    levels = LEVELS if stage_of(plugin) == "features" else LEVELS[:1]
    for names in (("rgb", "hsi"), ("rgb", "hsi", "height")):
        _check_module(
            plugin,
            lambda _, names=names: build_head(plugin, dict.fromkeys(names, levels), options),  # type: ignore[misc]
            lambda make, names=names: {name: [*map(make, levels)] for name in names},  # type: ignore[misc]
        )


def check_decoder(decoder: Subject, **options: Any) -> None:
    plugin = _plugin(decoder, DECODERS)
    _check_module(
        plugin,
        lambda _: plugin.build(LEVELS, options),
        lambda make: [*map(make, LEVELS)],
        single=True,
    )


def check_model(model: Subject, inputs: Sequence[Modality] = (PHOTO, CUBE), **options: Any) -> None:
    plugin = _plugin(model, MODELS)
    modalities = {modality.name: modality for modality in inputs}
    _check_module(
        plugin,
        lambda _: plugin.build(modalities, options),
        lambda make: {name: make(level_of(modality)) for name, modality in modalities.items()},
        single=True,
    )


def check_loss(loss: Subject, **options: Any) -> None:
    plugin = _plugin(loss, LOSSES)
    with _reported():
        module = plugin.build([900, 90, 10], options)
    labels = torch.arange(2 * 5 * 7).view(2, 5, 7) % 3
    right = 5.0 * nn.functional.one_hot(labels).movedim(-1, 1)
    labels[:, 0] = UNLABELLED
    wrong = (-right).requires_grad_()

    value = module(wrong, labels)
    assert value.ndim == 0, f"The {plugin} must return one number, not {tuple(value.shape)}."
    assert module(right, labels) < value, f"The {plugin} must be lower for right answers."
    (gradient,) = torch.autograd.grad(value, wrong)
    assert gradient.isfinite().all(), f"The {plugin} has gradients that are not finite."
    assert not gradient[:, :, 0].any(), f"The {plugin} must ignore pixels labelled {UNLABELLED}."
    nothing = module(wrong, torch.full_like(labels, UNLABELLED))
    assert nothing.isfinite(), f"The {plugin} must be finite on a batch with no labelled pixel."


def check_augmentation(augmentation: Subject, **options: Any) -> None:
    plugin = _plugin(augmentation, AUGMENTATIONS)
    modalities = {"rgb": PHOTO, "hsi": CUBE}
    with _reported():
        step = plugin.build(modalities, options)
    unseeded = f"The {plugin} must draw only from the generator that the engine seeds."

    if isinstance(step, Geometric):
        first, second = (step.matrix(np.random.default_rng(0)) for _ in range(2))
        assert first.shape == (3, 3), f"The {plugin} must return a 3×3 matrix."
        assert abs(np.linalg.det(first)) > 1e-6, f"The {plugin} flattens the crop to a line."
        assert np.array_equal(first, second), unseeded
        return

    results = []
    for _ in range(2):
        torch.manual_seed(0)
        inputs = {name: _map(level_of(m), 2, (15, 21)) for name, m in modalities.items()}
        shapes = {name: values.shape for name, values in inputs.items()}
        results.append(step(Batch(inputs, torch.zeros(2, 15, 21, dtype=torch.long))).inputs)
    for name, shape in shapes.items():
        assert results[0][name].shape == shape, f"The {plugin} changed the shape of {name}."
        assert results[0][name].isfinite().all(), f"The {plugin} made {name} not finite."
        assert torch.equal(results[0][name], results[1][name]), unseeded


def check_feature(feature: Subject, modality: Modality = PHOTO, **options: Any) -> None:
    plugin = _plugin(feature, FEATURES)
    random = np.random.default_rng(0)
    with _reported():
        extract = Extractor(modality, [(plugin, options)])
        for side in (1, 2, 5, 12, 25):
            windows = random.random((5, side, side, modality.channels), np.float32)
            windows[0], windows[1], windows[2] = 0, 0.5, 1
            alone = np.concatenate([extract(window[None]) for window in windows])
            assert np.allclose(extract(windows), alone, 1e-3, 1e-3), (
                f"The {plugin} must describe each window by its own pixels alone."
            )


def _check_module(
    plugin: Plugin,
    build: Callable[[bool], nn.Module],
    given: Callable[[MakeMap], Any],
    single: bool = False,
) -> None:
    with _reported():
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
        maps = _called(plugin, module, given(lambda level, n=count: _map(level, n, size)), size)  # type: ignore[misc]
        _check_sizes(plugin, maps, levels, count, size)
    _check_gradients(plugin, module, maps)

    inputs = given(lambda level: _map(level, 2, size))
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
    wanted = [tuple(_map(level, count, size).shape) for level in levels]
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


def _map(level: Level, count: int, size: tuple[int, int]) -> Tensor:
    rows, columns = (int(side / level.stride) for side in size)
    return torch.rand(count, rows, columns, level.channels).permute(0, 3, 1, 2)


def _plugin(subject: Subject, catalogue: Catalogue) -> Plugin:
    if isinstance(subject, str):
        return catalogue[subject]
    return Plugin(catalogue.kind, subject.__name__, subject)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except FusionError as error:
        raise AssertionError(str(error)) from error
