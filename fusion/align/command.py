"""Align one pair of files."""

import json
from contextlib import suppress
from pathlib import Path

from PIL import Image

from fusion.align.aligner import find_alignment
from fusion.align.overlay import overlay
from fusion.align.result import Alignment
from fusion.io.outputs import atomic, claimed, write_json
from fusion.io.raster import open_raster
from registry import FusionError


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

    folder = Path(out)
    if folder.exists() and not folder.is_dir():
        raise FusionError(f"{folder} is a file. Give --out a folder.")
    picture = Image.fromarray(overlay(moving, frame, alignment))
    with claimed(folder):
        if not overwrite:
            _check_free(folder, alignment)
        write_json(folder / "alignment.json", alignment.as_json())
        with atomic(folder / "overlay.png") as partial:
            picture.save(partial, compress_level=1)
    return alignment


def _check_free(folder: Path, alignment: Alignment) -> None:
    """Repeating a command is harmless, so only a different result stands in the way."""
    with suppress(OSError, ValueError):
        if json.loads((folder / "alignment.json").read_bytes()) == alignment.as_json():
            return
    for name in ("alignment.json", "overlay.png"):
        if (folder / name).exists():
            raise FusionError(
                f"{folder / name} holds another result. Choose another --out, or add --overwrite."
            )
