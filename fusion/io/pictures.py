"""Photos and masks in ordinary image formats, the way up that a viewer shows them."""

import warnings
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile

from fusion.io.locations import Location
from fusion.io.raw import RawCube
from registry import FusionError

MAX_PIXELS = 170_000_000

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_picture(path: Location) -> RawCube:
    with path.open("rb") as file, _opened(file, path) as image:
        # Pillow would keep only the top 8 of a colour PNG's 16 bits.
        if image.format == "PNG" and str(image.tile[0].args) in ("RGB;16B", "RGBA;16B"):
            image.load()
            pixels = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)
            assert pixels is not None
            pixels[..., :3] = pixels[..., 2::-1].copy()
        elif image.mode in ("L", "LA", "RGB", "RGBA", "I;16", "F"):
            pixels = np.asarray(image)
        elif image.mode == "I":  # A 16-bit PGM.
            pixels = np.asarray(image).astype(np.uint16)
        else:
            mode = "L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB"
            pixels = np.asarray(image.convert(mode))
        indices = np.asarray(image).astype(np.uint8) if image.mode in ("P", "1") else None
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return as_picture(str(path), pixels, orientation, indices)


def _opened(file: IO[bytes], path: Location) -> ImageFile.ImageFile:
    too_large = FusionError(f"{path} has over {MAX_PIXELS:,} pixels, the limit for a picture.")
    try:
        image = Image.open(file, formats=("JPEG", "PNG", "BMP", "WEBP", "GIF", "PPM"))
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        raise FusionError(f"{path} is empty, damaged or not a picture. Copy it again.") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def as_picture(
    name: str, pixels: np.ndarray, orientation: int = 1, indices: np.ndarray | None = None
) -> RawCube:
    """Grey or colour pixels, with or without alpha, on the scale of their type."""
    pixels = _upright(np.atleast_3d(pixels), orientation)
    transparent = alpha = None
    if pixels.shape[2] in (2, 4):
        pixels, alpha = np.ascontiguousarray(pixels[..., :-1]), pixels[..., -1]
        transparent = None if alpha.all() else alpha == 0
    return RawCube(
        name=name,
        values=pixels,
        divisor=_white_level(pixels),
        is_picture=True,
        transparent=transparent,
        alpha=alpha,
        palette_indices=None if indices is None else _upright(indices, orientation),
    )


def _white_level(pixels: np.ndarray) -> float:
    if pixels.dtype.kind == "u":
        return float(np.iinfo(pixels.dtype).max)
    # Float pictures are saved on 0-1, where highlights may overshoot, or on an integer's range.
    finite = pixels[np.isfinite(pixels)]
    bright = np.percentile(finite[:: 1 + finite.size // 10**6], 99) if finite.size else 0
    return 1.0 if bright <= 4 else 255.0 if bright <= 300 else 65535.0


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
