"""Align one pair of files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from fusion.alignment.aligner import find_alignment
from fusion.alignment.overlay import overlay
from fusion.alignment.result import Alignment
from fusion.alignment.warp import Warp
from fusion.io.outputs import OutputFolder, claimed, require_free, write_json
from fusion.io.raster import ALL, open_raster
from registry import FusionError

ALIGNMENT, OVERLAY = "alignment.json", "overlay.png"


def align(
    rgb: str | Path | np.ndarray,
    hsi: str | Path | np.ndarray,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
) -> Alignment:
    """Find the homography from the pixel centres of `rgb` to those of `hsi`, and judge it.

    Either may be a cube or an image, as a file or a (lines, samples, bands) array. With `out`, that
    folder gets `alignment.json` and `overlay.png`, also when the result is not `ok`. Another
    result is replaced only on request.
    """
    moving, frame = open_raster(rgb), open_raster(hsi)
    alignment = replace(find_alignment(moving, frame), widths=(moving.shape[1], frame.shape[1]))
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
    rgb: str | Path | np.ndarray, alignment: Alignment, shape: tuple[int, ...], scale: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """A picture on a frame of this `shape`, `scale` times as fine, and where it saw the frame."""
    if not alignment.ok:
        raise FusionError(f"This alignment failed, so it is not applied. {alignment.reason}")
    moving = open_raster(rgb)
    alignment.check_fits(moving.shape, shape, moving.name)
    return Warp(moving, alignment.transform, shape, scale).read(ALL, ALL)


def _is_in(folder: Path, alignment: Alignment) -> bool:
    try:
        return json.loads((folder / ALIGNMENT).read_bytes()) == alignment.as_json()
    except (OSError, ValueError):
        return False
