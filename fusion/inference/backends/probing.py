"""Find how far a network looks by spoiling part of its input, so that plug-ins declare nothing.

NaN is the dye: it passes every convolution whatever the weights, where a gradient would stop at
each ReLU that happens to be off.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from fusion.inference.engine import Reach
from registry import Level
from registry.pyramid import PROBE_SIZE, as_pyramid, example

MAX_REACH = 192
"""A network that sees farther, in frame pixels, is treated as one that sees everything."""

_LARGEST_MAP_BYTES = 256 * 2**20
_LARGEST_WINDOW = 1_500_000


@torch.no_grad()
def pointwise_output(step: nn.Module, channels: int) -> int | None:
    """The channels that a step returns, if it treats each pixel alone and all alike."""
    given = example(Level(channels, 1))
    dyed = given.clone()
    dyed[..., 32, 32] = torch.nan
    try:
        clean, *coarser = as_pyramid(step(given))
        if coarser or clean.shape[2:] != given.shape[2:]:
            return None
        is_changed = (as_pyramid(step(dyed))[0] != clean).any(1)
        alone = as_pyramid(step(given[..., 5:6, 3:40]))[0]
    except Exception:  # Such as a decomposition of the whole input, which refuses NaN.
        return None
    is_alike = is_close(alone, clean[..., 5:6, 3:40])
    return clean.shape[1] if is_alike and is_changed.sum() <= 1 else None


@torch.no_grad()
def measure_reach(body: nn.Module, levels: Mapping[str, Level], stride: int, size: int) -> Reach:
    """`body` takes maps of these levels by name, and works on values of `size` bytes."""
    largest = 0

    def weigh(_: nn.Module, given: tuple, returned: object) -> None:
        nonlocal largest
        maps = [one for one in (*given, returned) if isinstance(one, Tensor)]
        largest = max([largest, *(one.numel() for one in maps)])

    hooks = [module.register_forward_hook(weigh) for module in body.modules()]
    body({name: example(level) for name, level in levels.items()})
    for hook in hooks:
        hook.remove()
    window = min(_LARGEST_MAP_BYTES * PROBE_SIZE**2 // (largest * size), _LARGEST_WINDOW)

    try:
        along = [_reach_along(body, levels, stride, axis) for axis in (2, 3)]
    except Exception:  # As above.
        return Reach(None, window)
    return Reach(None if None in along else max(reach or 0 for reach in along), window)


def _reach_along(
    body: Callable[[dict[str, Tensor]], Tensor], levels: Mapping[str, Level], stride: int, axis: int
) -> int | None:
    """In whole strides, which is how tiles are cut."""
    middle = MAX_REACH + -MAX_REACH % stride + stride
    shape = [max(PROBE_SIZE, stride)] * 2
    shape[axis - 2] = length = 2 * middle + stride
    generator = torch.Generator().manual_seed(0)

    clean, dyed, shifted = {}, {}, {}
    for name, level in levels.items():
        scale = round(1 / level.stride)
        sides = [side * scale for side in shape]
        clean[name] = torch.rand(1, *sides, level.channels, generator=generator).movedim(3, 1)
        dyed[name] = clean[name].clone()
        dyed[name].narrow(axis, middle * scale, stride * scale).fill_(torch.nan)
        shifted[name] = clean[name].narrow(axis, stride * scale, (length - stride) * scale)

    expected = body(clean)
    changed = (body(dyed) != expected).movedim(axis, 0).flatten(1).any(1).nonzero()
    cell = length // expected.shape[axis]
    reach = max(
        middle - int(changed.min()) * cell, (int(changed.max()) + 1) * cell - middle - stride, 0
    )
    # Fixed windows and position codes are local, yet their answer depends on where a tile starts.
    start, count = middle // cell, stride // cell
    moved = body(shifted).narrow(axis, start - count, count)
    if reach > MAX_REACH or not is_close(moved, expected.narrow(axis, start, count)):
        return None
    return reach + -reach % stride


def is_close(found: Tensor, expected: Tensor) -> bool:
    """Equal but for the rounding of float32."""
    if found.shape != expected.shape:
        return False
    return bool((found - expected).abs().max() <= 1e-3 * expected.abs().max())
