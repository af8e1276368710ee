"""Cut a scene of any size into tiles, and join their logits without seams."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from fusion.tasks.outputs import Strip

WIDEST_WINDOW = 2048
LONGEST_WINDOW = 4096


@dataclass(frozen=True)
class Tiling:
    """Tiles that share `overlap` pixels with each neighbour.

    If `is_exact`, half the overlap is all that the network can see, so each pixel is taken from
    the tile that holds its whole neighbourhood. Otherwise the tiles fade into each other.
    """

    rows: list[slice]
    columns: list[slice]
    overlap: int = 0
    is_exact: bool = True

    @classmethod
    def of(
        cls, shape: tuple[int, int], tile: tuple[int, int], overlap: int, stride: int, exact: bool
    ) -> "Tiling":
        rows, columns = (spans(*axis, overlap, stride) for axis in zip(shape, tile, strict=True))
        return cls(rows, columns, overlap, exact)

    def windows(self) -> list[tuple[slice, slice]]:
        return list(product(self.rows, self.columns))

    def joined(self, tiles: Iterable[Strip], cell: int = 1) -> Iterator[Strip]:
        """From a tile for each window to strips of the scene. Only one row of tiles is held."""
        waiting, above = iter(tiles), None
        after = partial(self._after, self.overlap // cell)
        for rows in self.rows:
            pieces, left = [], None
            valid = np.empty((rows.stop - rows.start, self.columns[-1].stop), bool)
            for columns in self.columns:
                tile = next(waiting)
                valid[:, columns] = tile.valid
                piece, left = after(left, tile.logits, columns is self.columns[-1], 2)
                pieces.append(piece)
            row = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, 2)
            logits, above = after(above, row, rows is self.rows[-1], 1)
            yield Strip(logits, valid[: logits.shape[1] * cell], cell)

    def _after(
        self, overlap: int, tail: np.ndarray | None, logits: np.ndarray, is_last: bool, axis: int
    ) -> list[np.ndarray]:
        """Merge the previous tile's tail into this tile, and split off this one's own tail."""
        if tail is not None and overlap:
            place = (np.arange(overlap, dtype=np.float32) + 0.5) / overlap
            place = place if axis == 2 else place[:, None]
            head = np.split(logits, [overlap], axis)[0]
            if self.is_exact:
                np.copyto(head, tail, where=place < 0.5)
            else:
                # A tile's outermost quarter of the overlap has seen too little to have any say.
                head += (tail - head) * (1.5 - 2 * place).clip(0, 1)
        return np.split(logits, [logits.shape[axis] - overlap * (not is_last)], axis)


def spans(length: int, tile: int, overlap: int, stride: int) -> list[slice]:
    """Tiles of even size that start on multiples of `stride`, so all see the same cell grid."""
    if length <= tile:
        return [slice(0, length)]
    count = -(-(length - overlap) // (tile - overlap))
    step = -(-(length - overlap) // (count * stride)) * stride
    return [slice(s, min(s + step + overlap, length)) for s in range(0, length - overlap, step)]


def largest_window(width: int, pixels: int, least: int) -> tuple[int, int]:
    """The rows and columns of about `pixels` pixels, whole lines if they leave enough rows."""
    side = max(round(pixels**0.5), least)
    columns = width if width <= min(WIDEST_WINDOW, 1.5 * side) else side
    return min(max(pixels // columns, least), LONGEST_WINDOW), max(columns, least)
