"""Pixels as a viewer shows them: the right way up, on their own scale, and with alpha as a mask."""

from dataclasses import replace

import numpy as np

from registry import RawCube

MAX_PIXELS = 170_000_000


def as_picture(
    name: str, pixels: np.ndarray, indices: np.ndarray | None = None, white: int | None = None
) -> RawCube:
    """Grey or colour pixels, with or without alpha.

    Args:
        name: The file, for messages.
        pixels: (lines, samples), or with one to four bands.
        indices: The palette's entry of each pixel.
        white: The value of white. By default, that of the pixels' type.
    """
    pixels, alpha = np.atleast_3d(pixels), None
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
    raw = RawCube(
        np.ascontiguousarray(pixels),
        divisor=float(white or _white_level(pixels)),
        is_picture=True,
        palette_indices=indices,
        name=name,
    )
    return with_alpha(raw, alpha)


def with_alpha(raw: RawCube, alpha: np.ndarray | None) -> RawCube:
    """`raw` with the pixels hidden where `alpha` is 0."""
    if alpha is None:
        return raw
    return replace(raw, alpha=alpha, transparent=None if alpha.all() else alpha == 0)


def looks_like_alpha(band: np.ndarray) -> bool:
    """Whether a `band` is even, or clear or opaque over much of it, as no measurement is."""
    values = band[:: 1 + band.size // 10**6]
    return bool(np.mean((values == 0) | (values == values.max())) > 0.25)


def _white_level(pixels: np.ndarray) -> float:
    if pixels.dtype.kind == "u":
        return float(np.iinfo(pixels.dtype).max)
    # Float pictures are saved on 0-1, where highlights may overshoot, or on an integer's range.
    finite = pixels[np.isfinite(pixels)]
    bright = np.percentile(finite[:: 1 + finite.size // 10**6], 99) if finite.size else 0
    return 1.0 if bright <= 4 else 255.0 if bright <= 300 else 65535.0


def turned(raw: RawCube, orientation: int) -> RawCube:
    """`raw` the way up that an EXIF `orientation` says."""
    if orientation not in range(2, 9):
        return raw
    keys = ("values", "transparent", "palette_indices", "alpha")
    arrays = {key: getattr(raw, key) for key in keys if getattr(raw, key) is not None}
    upright: dict = {key: _upright(array, orientation) for key, array in arrays.items()}
    return replace(raw, georeference=None, **upright)


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
