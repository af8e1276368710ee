"""Align one pair of files."""

import json
from pathlib import Path

from PIL import Image

from fusion.align.aligner import find_alignment
from fusion.align.overlay import overlay
from fusion.align.result import Alignment
from fusion.io.outputs import atomic, claimed, require_free, write_json
from fusion.io.raster import open_raster

ALIGNMENT, OVERLAY = "alignment.json", "overlay.png"


def align(
    rgb: str | Path, hsi: str | Path, out: str | Path | None = None, *, overwrite: bool = False
) -> Alignment:
    """Find the homography from the pixel centres of `rgb` to those of `hsi`, and judge it.

    Either may be a cube or an image. With `out`, that folder gets `alignment.json` and
    `overlay.png`, also when the result is not `ok`. Another result is replaced only on request.
    """
    moving, frame = open_raster(Path(rgb)), open_raster(Path(hsi))
    alignment = find_alignment(moving, frame)
    if out is None:
        return alignment

    folder, picture = Path(out), Image.fromarray(overlay(moving, frame, alignment))
    with claimed(folder):
        # Repeating a command is harmless, so only a different result stands in the way.
        is_harmless = overwrite or _is_in(folder, alignment)
        require_free(folder, () if is_harmless else (ALIGNMENT, OVERLAY))
        write_json(folder / ALIGNMENT, alignment.as_json())
        with atomic(folder / OVERLAY) as partial:
            picture.save(partial, compress_level=1)
    return alignment


def _is_in(folder: Path, alignment: Alignment) -> bool:
    try:
        return json.loads((folder / ALIGNMENT).read_bytes()) == alignment.as_json()
    except (OSError, ValueError):
        return False
