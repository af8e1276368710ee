"""Run a network over a scene of any size in overlapping tiles, blended without seams."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fusion.store.scene import Scene, Window


@dataclass(frozen=True)
class Strip:
    """Finished rows: (k, rows, columns) logits, and which of their pixels are valid."""

    logits: Tensor
    valid: np.ndarray


def spans(length: int, tile: int, overlap: int, stride: int) -> list[slice]:
    """Tiles of even size that start on multiples of `stride`, so all see the same cell grid."""
    if length <= tile:
        return [slice(0, length)]
    count = -(-(length - overlap) // (tile - overlap))
    step = -(-(length - overlap) // (count * stride)) * stride
    return [slice(s, min(s + step + overlap, length)) for s in range(0, length - overlap, step)]


def strips(
    run: Callable[[Window], Tensor], scene: Scene, tile: int, overlap: int, stride: int
) -> Iterator[Strip]:
    """Yield the scene from top to bottom. Only one row of tiles is held at a time."""
    height, width = scene.shape
    across = spans(width, tile, overlap, stride)
    above: Tensor | None = None
    for rows in spans(height, tile, overlap, stride):
        pieces, valid = [], np.empty((rows.stop - rows.start, width), bool)
        left: Tensor | None = None
        for columns in across:
            window = scene.read(rows, columns)
            valid[:, columns] = window.valid
            piece, left = _joined(left, run(window), overlap * (columns.stop < width), 2)
            pieces.append(piece)
        logits, above = _joined(above, torch.cat(pieces, 2), overlap * (rows.stop < height), 1)
        yield Strip(logits, valid[: logits.shape[1]])


def _joined(tail: Tensor | None, logits: Tensor, held: int, axis: int) -> tuple[Tensor, Tensor]:
    """Fade from the last tile's tail into this tile, and hold this one's own tail back."""
    if tail is not None and (length := tail.shape[axis]):
        # A tile's outermost quarter of the overlap has seen too little to have any say.
        ramp = ((torch.arange(length, device=tail.device) + 0.5) / length * 2 - 0.5).clamp(0, 1)
        head = logits.narrow(axis, 0, length)
        head.copy_(torch.lerp(tail, head, ramp if axis == 2 else ramp[:, None]))
    done, rest = logits.split([logits.shape[axis] - held, held], axis)
    return done, rest
