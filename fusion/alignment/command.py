"""`fusion.align` and `fusion.warp`: one pair of files, arrays or tensors."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fusion.alignment.aligner import find_alignment, judge
from fusion.alignment.custom import Choice, CustomAligner
from fusion.alignment.distortion import Distortion
from fusion.alignment.manual import as_alignment
from fusion.alignment.module import Warper
from fusion.alignment.overlay import overlay
from fusion.alignment.result import Alignment
from fusion.alignment.tensors import as_array, as_batch, has_channels_last, warp_batch
from fusion.alignment.warp import Warp
from fusion.io.outputs import OutputFolder, claimed, require_free, write_json
from fusion.io.raster import ALL, Raster, open_raster
from registry import FusionError, load_plugin

ALIGNMENT, OVERLAY = "alignment.json", "overlay.png"

Picture = str | Path | np.ndarray | Tensor


def align(
    rgb: Picture,
    hsi: Picture,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    matrix: Any = None,
    aligner: Choice | None = None,
    plugins: Sequence[str | Path] = (),
    device: str | torch.device | None = None,
) -> Alignment:
    """Find where each pixel of `rgb` lies on `hsi`, and judge the result.

    Args:
        rgb: The picture or cube to be moved: a file, a (rows, columns, bands) array, or a
            (channels, rows, columns) tensor.
        hsi: The frame, whose grid is kept. It takes the same forms.
        out: A folder for `alignment.json` and `overlay.png`. Both are written also when the result
            is not `ok`.
        overwrite: Replace another result in `out`.
        matrix: A 3 × 3 homography or an `Alignment` to be judged as it is, in place of a search.
        aligner: A registered aligner in place of the search: its name, or a dictionary of its name
            and options.
        plugins: Python files that register aligners or readers.
        device: Where the final refinement runs. By default, where `rgb` lies.
    """
    load_plugin(*plugins)
    if matrix is not None and aligner is not None:
        raise FusionError("Give a `matrix` to be judged or an `aligner` to find one, not both.")
    custom, where = CustomAligner.of(aligner), _usable(device, rgb)
    moving, frame = _opened(rgb), _opened(hsi)
    if matrix is None:
        found = find_alignment(moving, frame, custom=custom, device=where)
    else:
        given = as_alignment(matrix)
        given.check_fits(moving.shape, frame.shape, moving.name)
        found = judge(moving, frame, given, where)
    alignment = replace(found, widths=(moving.shape[1], frame.shape[1]))
    if out is None:
        return alignment

    folder, picture = Path(out), Image.fromarray(overlay(moving, frame, alignment))
    with claimed(folder):
        # Repeating a command is harmless, so only a different result stands in the way.
        is_harmless = overwrite or _is_in(folder, alignment)
        require_free(folder, () if is_harmless else (ALIGNMENT, OVERLAY))
        with OutputFolder(folder, is_harmless).replacing(ALIGNMENT, OVERLAY) as staged:
            write_json(staged / ALIGNMENT, alignment.as_json())
            picture.save(staged / OVERLAY, compress_level=1)
    return alignment


def warp(
    rgb: Picture,
    alignment: Any,
    shape: Sequence[int],
    scale: int = 1,
    *,
    plugins: Sequence[str | Path] = (),
) -> tuple[Any, Any]:
    """A picture on the frame's grid, and where it saw the frame.

    A file or an array gives arrays. A tensor gives tensors, on its device and with its axes, that
    carry gradients to it and to a matrix that is a tensor.

    Args:
        rgb: A file, a (rows, columns, bands) array, a (channels, rows, columns) tensor, or a batch
            of such tensors.
        alignment: An `Alignment` that is `ok`, or a 3 × 3 matrix from the pixel centres of `rgb` to
            the frame's. A batch may have a list of them, or a (b, 3, 3) tensor.
        shape: The frame's rows and columns, or the `shape` of its array or tensor.
        scale: The result's pixels per frame pixel, along each axis.
        plugins: Python files that register readers.
    """
    load_plugin(*plugins)
    is_channels_first = isinstance(shape, torch.Size) and not has_channels_last(shape)
    shape = tuple(shape[-2:] if is_channels_first else shape[:2])
    are_whole = all(isinstance(n, int | np.integer) and n > 0 for n in (*shape, scale))
    if len(shape) < 2 or not are_whole:
        raise FusionError(
            f"The frame's rows and columns, {shape}, and the scale, {scale}, must be whole "
            "numbers above 0."
        )
    if isinstance(rgb, Tensor):
        return _warp_tensor(rgb, alignment, shape, scale)
    moving, given = open_raster(rgb), as_alignment(alignment)
    given.check_fits(moving.shape, shape, moving.name)
    return Warp(moving, given.transform, shape, scale).read(ALL, ALL)


def _warp_tensor(
    picture: Tensor, alignment: Any, shape: tuple[int, ...], scale: int
) -> tuple[Tensor, Tensor]:
    batch = as_batch(picture)
    each = list(alignment) if _is_several(alignment) else [alignment]
    warper = Warper(each, shape, scale).requires_grad_(False).to(batch.device)
    if all(isinstance(one, Tensor) for one in each):
        # Checked above, and used as they are so that their gradients flow.
        exact = torch.promote_types(batch.dtype, torch.float32)
        squares = (torch.cat([one, torch.eye(3).to(one)[len(one) :]]) for one in each)
        models = [Distortion(square.to(batch.device, exact)) for square in squares]
        warped, seen = warp_batch(batch, models, shape, scale)
    else:
        warped, seen = warper(batch)

    if picture.ndim == 4:
        return warped, seen
    warped = warped[0].movedim(0, 2) if has_channels_last(picture.shape) else warped[0]
    return warped[0] if picture.ndim == 2 else warped, seen[0]


def _is_several(given: Any) -> bool:
    if isinstance(given, list | tuple) and given:
        return isinstance(given[0], Alignment) or getattr(given[0], "ndim", 0) == 2
    return getattr(given, "ndim", 0) == 3


def _opened(picture: Picture) -> Raster:
    return open_raster(as_array(picture) if isinstance(picture, Tensor) else picture)


def _usable(device: str | torch.device | None, picture: Picture) -> str:
    if device is None:
        return str(picture.device) if isinstance(picture, Tensor) else "cpu"
    try:
        return str(torch.zeros(1, device=device).device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise FusionError(f"The device {device} cannot be used: {cause}") from None


def _is_in(folder: Path, alignment: Alignment) -> bool:
    try:
        return json.loads((folder / ALIGNMENT).read_bytes()) == alignment.as_json()
    except (OSError, ValueError):
        return False
