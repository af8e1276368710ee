"""Resample pictures and labels onto the frame's grid."""

from collections.abc import Callable, Iterator
from itertools import product

import cv2
import numpy as np

from fusion.alignment.geometry import (
    antialias_sigma,
    corners,
    footprint,
    inverse,
    project,
    resizing,
    translation,
)
from fusion.io.raster import Raster

_TILE = 256
_TILE_BYTES = 64 * 2**20
_OPENCV_CHANNELS = 128

Region = tuple[slice, slice]


def edge_to_edge(moving_shape: tuple[int, ...], frame_shape: tuple[int, ...]) -> np.ndarray:
    """The homography of two pictures that cover the same ground."""
    return resizing(frame_shape[1] / moving_shape[1], frame_shape[0] / moving_shape[0])


class Warp:
    """A source seen on the frame's grid, at `scale` pixels per frame pixel along each axis.

    Values are computed in fixed tiles, so they do not depend on the window that asks for them.
    """

    def __init__(
        self, source: Raster, homography: np.ndarray, frame_shape: tuple[int, ...], scale: int = 1
    ) -> None:
        self._source = source
        self._frame_shape = frame_shape
        self._scale = scale
        self._from_frame = inverse(homography, source.shape)
        self._from_output = self._from_frame @ resizing(1 / scale, 1 / scale)

        span = np.clip(footprint(homography, source.shape) / scale, 1, source.shape[1::-1])
        self._sigma = antialias_sigma(span)
        self._radius = np.round(2.5 * self._sigma).astype(int)

        source_bytes = 2 * span.prod() * source.shape[2] * 4
        self._tile = int(np.clip(np.sqrt(_TILE_BYTES / source_bytes), 8, _TILE))

    def read(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """Values (rows × scale, columns × scale, bands) and where the source saw the frame.

        An 8-bit source gives uint8, any other float32. Values are 0 where the source saw nothing,
        and NaN where an invalid source value has a share in them.
        """
        y, x = (
            slice(*part.indices(size)[:2])
            for part, size in zip((rows, columns), self._frame_shape[:2], strict=True)
        )
        seen = _seen(self._from_frame, self._source.shape, (y, x), 0.5 - 0.5 / self._scale)

        values = self._values((_scaled(y, self._scale), _scaled(x, self._scale)))
        _blank_unseen(values, seen, self._scale)
        return values, seen

    def _values(self, window: Region) -> np.ndarray:
        dtype = np.float32 if self._source.pixels() is None else np.uint8
        values = np.zeros((*_extent(window), self._source.shape[2]), dtype)
        grid = self._frame_shape[0] * self._scale, self._frame_shape[1] * self._scale
        for tile, in_tile, in_window in _tiles(window, grid, self._tile):
            if (warped := self._warp(tile)) is not None:
                values[in_window] = warped[in_tile]

        return values

    def _warp(self, tile: Region) -> np.ndarray | None:
        located = _locate(self._from_output, tile, self._source.shape, self._radius + 1)
        if located is None:
            return None
        region, matrix = located
        pixels = self._source.pixels()
        crop = self._source.read(region[0], columns=region[1]) if pixels is None else pixels[region]

        # A plain shift is copied, because interpolation would spread each NaN to its neighbours.
        is_shift = np.allclose(matrix, translation(*matrix[:2, 2].round()), rtol=0, atol=1e-9)
        parts = []
        for first in range(0, crop.shape[2], _OPENCV_CHANNELS):
            part = crop[..., first : first + _OPENCV_CHANNELS]
            if self._radius.any():
                kernel = tuple(2 * self._radius + 1)
                part = cv2.GaussianBlur(part, kernel, self._sigma[0], sigmaY=self._sigma[1])
            method = cv2.INTER_NEAREST if is_shift else cv2.INTER_LINEAR
            parts.append(np.atleast_3d(_resample(part, matrix, tile, method)))
        return parts[0] if len(parts) == 1 else np.dstack(parts)


WarpMaker = Callable[[Raster, np.ndarray, tuple[int, ...], int], Warp]


def warp_labels(
    labels: np.ndarray, homography: np.ndarray, frame_shape: tuple[int, ...], fill: int
) -> np.ndarray:
    """Give each frame pixel the label under its centre, or `fill` where there is none."""
    from_frame = inverse(homography, labels.shape)
    warped = np.full(frame_shape[:2], fill, labels.dtype)
    whole = slice(0, frame_shape[0]), slice(0, frame_shape[1])
    for tile, _, _ in _tiles(whole, frame_shape, 2 * _TILE):
        if located := _locate(from_frame, tile, labels.shape, np.ones(2, int)):
            region, matrix = located
            # OpenCV takes few integer types, and float32 holds any class index exactly.
            nearest = _resample(labels[region].astype(np.float32), matrix, tile, cv2.INTER_NEAREST)
            seen = _seen(from_frame, labels.shape, tile, 0)
            np.copyto(warped[tile], nearest, where=seen, casting="unsafe")
    return warped


def _resample(crop: np.ndarray, matrix: np.ndarray, tile: Region, method: int) -> np.ndarray:
    return cv2.warpPerspective(
        crop,
        matrix,
        _extent(tile)[::-1],
        flags=method | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def _locate(
    back: np.ndarray, tile: Region, source_shape: tuple[int, ...], margin: np.ndarray
) -> tuple[Region, np.ndarray] | None:
    """The part of the source that a tile draws on, and the map from the tile into that part."""
    from_tile = back @ translation(tile[1].start, tile[0].start)
    outline = corners(_extent(tile))
    size = np.array(source_shape[1::-1])
    in_front = outline @ from_tile[2, :2] + from_tile[2, 2] > 0
    if not in_front.any():
        return None

    reach = project(from_tile, outline) if in_front.all() else corners(source_shape)
    left, top = np.clip(np.floor(reach.min(0)) - margin, 0, size).astype(int).tolist()
    right, bottom = np.clip(np.ceil(reach.max(0)) + margin + 1, 0, size).astype(int).tolist()
    if left == right or top == bottom:
        return None
    return (slice(top, bottom), slice(left, right)), translation(-left, -top) @ from_tile


def _seen(
    back: np.ndarray, source_shape: tuple[int, ...], window: Region, reach: float
) -> np.ndarray:
    """Whether a square of half-side `reach` around each pixel centre lies within the source."""
    y = np.arange(window[0].start, window[0].stop)[:, None]
    x = np.arange(window[1].start, window[1].stop)
    seen = np.ones(_extent(window), bool)
    for axis, size in enumerate(source_shape[1::-1]):
        for a, b, c in (back[axis] + 0.5 * back[2], (size - 0.5) * back[2] - back[axis]):
            seen &= a * x >= reach * (abs(a) + abs(b)) - b * y - c - 1e-9
    return seen


def _blank_unseen(values: np.ndarray, seen: np.ndarray, scale: int) -> None:
    """Zero what was not seen. The source is convex, so each row sees one unbroken run."""
    if seen.all():
        return
    starts = seen.argmax(1) * scale
    stops = starts + seen.sum(1) * scale
    for row, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
        lines = values[row * scale : (row + 1) * scale]
        lines[:, :start] = 0
        lines[:, stop:] = 0


def _tiles(window: Region, grid: tuple[int, ...], side: int) -> Iterator[tuple[Region, ...]]:
    """Each tile that meets the window, with their overlap in the tile and in the window."""

    def along(span: slice, size: int) -> Iterator[tuple[slice, ...]]:
        for start in range(span.start // side * side, span.stop, side):
            low, high = max(start, span.start), min(start + side, span.stop)
            yield (
                slice(start, min(start + side, size)),
                slice(low - start, high - start),
                slice(low - span.start, high - span.start),
            )

    for rows, columns in product(along(window[0], grid[0]), along(window[1], grid[1])):
        yield tuple(zip(rows, columns, strict=True))


def _scaled(span: slice, scale: int) -> slice:
    return slice(span.start * scale, span.stop * scale)


def _extent(region: Region) -> tuple[int, int]:
    return region[0].stop - region[0].start, region[1].stop - region[1].start
