"""Place one modality on another, in the same way for a store and for new files."""

import json

import numpy as np

from fusion.align.geometry import centre, jacobian
from fusion.align.manual import from_matrix
from fusion.align.result import Alignment
from fusion.io.locations import Location, reading_errors
from fusion.io.raster import Raster
from registry import FusionError

SCALES = (1, 2, 4, 8)


def search(moving: Raster, frame: Raster, rig: object = None) -> Alignment:
    from fusion.align.aligner import find_alignment

    return find_alignment(moving, frame, None if rig is None else np.array(rig))


def read_alignment(path: Location) -> Alignment:
    """The alignment.json that `fusion align` writes."""
    with reading_errors(path):
        saved = json.loads(path.read_bytes())
    if not isinstance(saved, dict) or "homography" not in saved:
        raise FusionError(f"{path} has no `homography`. Give the alignment.json of `fusion align`.")
    if not saved.get("ok", True):
        raise FusionError(f"{path} records an alignment that failed. Give one that succeeded.")
    return from_matrix(saved["homography"])


def resolution_ratio(homography: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The moving picture's pixels per frame pixel, along its own x and y."""
    return 1 / np.linalg.norm(jacobian(homography, centre(shape)), axis=0)


def nearest_scale(ratio: np.ndarray) -> int:
    return min(SCALES, key=lambda scale: abs(np.log(ratio / scale).mean()))
