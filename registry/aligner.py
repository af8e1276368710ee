"""What an aligner plug-in is given, and what it may answer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from registry.errors import FusionError, blame
from registry.plugin import Plugin

Answer = np.ndarray | tuple[np.ndarray, np.ndarray] | None


def ask_aligner(plugin: Plugin, aligner: Any, moving: Tensor, frame: Tensor) -> Answer:
    """A 3 × 3 matrix, or (n, 2) points in each picture, or None if the aligner found nothing.

    Both pictures are (1, 3, rows, columns) on 0–1, each of its own size.
    """
    try:
        if isinstance(aligner, nn.Module):
            aligner.to(moving.device).eval()
        answer = aligner(moving, frame)
    except Exception as error:
        raise FusionError(f"The {plugin} failed. {blame(error)}") from error
    if answer is None:
        return None

    is_pair = isinstance(answer, tuple) and len(answer) == 2
    arrays = [_numbers(part) for part in (answer if is_pair else [answer])]
    shapes = [array.shape for array in arrays]
    if shapes == [(3, 3)]:
        return arrays[0]
    if shapes == [(2, 3)]:
        return np.vstack([arrays[0], [0, 0, 1]])
    if is_pair and shapes[0] == shapes[1] and shapes[0][1:] == (2,):
        return arrays[0], arrays[1]
    raise FusionError(
        f"The {plugin} returned {type(answer).__name__} of shape {' and '.join(map(str, shapes))}. "
        "Return a 3 × 3 matrix, a tuple of (n, 2) points in each picture, or None."
    )


def _numbers(values: Any) -> np.ndarray:
    """Without a batch axis of one. What holds no numbers has the shape ()."""
    try:
        array = torch.as_tensor(values).detach().cpu().double().numpy()
    except (TypeError, ValueError, RuntimeError):
        return np.zeros(())
    return array[0] if array.ndim == 3 and len(array) == 1 else array
