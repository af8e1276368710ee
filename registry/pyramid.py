"""The pyramid contract: a plug-in returns one map, or a list of maps from fine to coarse."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from registry.contract import Level, Modality
from registry.errors import FusionError, blame

PROBE_SIZE = 64
"""The side, in frame pixels, of the input with which channels and strides are found."""


def as_pyramid(output: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [output] if isinstance(output, Tensor) else list(output)


def resized(features: Tensor, size: Sequence[int]) -> Tensor:
    """Bring a map to a size: by averaging when it shrinks, bilinearly when it grows."""
    rows, columns = features.shape[-2:]
    if (rows, columns) == tuple(size):
        return features
    if rows % size[0] == 0 and columns % size[1] == 0:
        return functional.avg_pool2d(features, (int(rows // size[0]), int(columns // size[1])))
    return functional.interpolate(features, tuple(size), mode="bilinear")


def level_of(modality: Modality) -> Level:
    return Level(modality.channels, 1 / modality.scale)


def example(level: Level, size: int = PROBE_SIZE) -> Tensor:
    """A made-up map of one level, which leaves the global random state alone."""
    side = math.ceil(size / level.stride)
    generator = torch.Generator().manual_seed(0)
    return torch.rand(1, side, side, level.channels, generator=generator).permute(0, 3, 1, 2)


def dry_run(module: nn.Module, given: Any, who: str) -> list[Level]:
    """Call a plug-in once on a `PROBE_SIZE` input and read its levels off what it returns."""
    was_training = module.training
    module.eval()
    try:
        with torch.no_grad():
            output = module(given)
    except Exception as error:
        raise FusionError(f"The {who} failed on {_shapes(given)}. {blame(error)}") from error
    finally:
        module.train(was_training)

    maps = [output] if isinstance(output, Tensor) else output
    complaint = _complaint(maps)
    if complaint:
        raise FusionError(
            f"The {who} was given {_shapes(given)} and returned {_shapes(output)}. {complaint}"
        )
    return [
        Level(map_.shape[1], 2 ** round(math.log2(PROBE_SIZE / map_.shape[2]))) for map_ in maps
    ]


def _complaint(maps: Any) -> str | None:
    if not (isinstance(maps, list | tuple) and maps and all(isinstance(m, Tensor) for m in maps)):
        return "Return one tensor, or a list of tensors from fine to coarse."
    if any(map_.ndim != 4 or map_.shape[0] != 1 for map_ in maps):
        return "Each map must be (batch, channels, height, width). Do not flatten or pool it away."
    if any(map_.shape[2] != map_.shape[3] for map_ in maps):
        return "The input was square, so each map must be. Are the channels last? Put them second."
    sides = [map_.shape[2] for map_ in maps]
    if sides != sorted(sides, reverse=True):
        return "The list must run from fine to coarse. Reverse it."
    if not all(map_.is_floating_point() for map_ in maps):
        return "Maps must hold floating-point values."
    return None


def _shapes(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_shapes(item) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_shapes(item)}' for key, item in value.items())}}}"
    return "None" if value is None else f"a {type(value).__name__}"
