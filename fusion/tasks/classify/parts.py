"""The things that a classifier is asked about: boxes, or windows with and without one."""

import zlib

import numpy as np

from fusion.io.boxes import Boxes
from fusion.recipe.schema import Parts

VERDICTS = ("good", "defective")
TURNS = 8
"""The ways to turn and flip a square."""
TRIES = 20
"""How many places are tried for each window that must be free of boxes."""


def patch_matrix(corners: np.ndarray, parts: Parts, moves: np.ndarray | None = None) -> np.ndarray:
    """From a patch's pixel centres to the sample's. `moves` is an augmentation's 3×3 matrix."""
    sides = corners[2:] - corners[:2]
    span = (np.full(2, sides.max()) if parts.square else sides) + 2 * parts.margin
    moves = np.eye(3) if moves is None else moves
    linear = span[:, None] * moves[:2, :2] / parts.size
    centre = (corners[2:] + corners[:2] - 1) / 2 + span * moves[:2, 2]
    return np.column_stack([linear, centre - linear @ np.full(2, (parts.size - 1) / 2)])


def sampled_windows(
    sample: str, defects: Boxes, valid: np.ndarray, side: int, repeats: int = 1
) -> Boxes:
    """A window around each defect, anywhere that holds it whole, and as many that touch none.

    They depend on the sample's name and labels alone, so every model is scored on the same ones.
    """
    random = np.random.default_rng(zlib.crc32(sample.encode()))
    last = np.maximum(np.subtract(valid.shape[::-1], side), 0)
    known = np.tile(defects.labelled().corners, (repeats, 1))
    lowest, highest = np.sort([known[:, :2], known[:, 2:] - side], axis=0)
    around = _windows(np.rint(random.uniform(lowest, highest)).clip(0, last), side, 1)

    wanted = max(len(around), repeats)
    tried = _windows(random.integers(last + 1, size=(TRIES * wanted, 2)), side, 0)
    columns, rows = np.minimum(tried.centres.astype(int), np.subtract(valid.shape[::-1], 1)).T
    clear = tried[valid[rows, columns] & ~tried.shared_areas(defects).any(1)][:wanted]
    return Boxes.from_rows(np.vstack([clear.rows(), around.rows()]))


def sliding_windows(shape: tuple[int, int], side: int) -> Boxes:
    """Windows that cover a sample and overlap by half."""
    y, x = (np.unique([*range(0, n - side, -(-side // 2)), max(n - side, 0)]) for n in shape)
    return _windows(np.stack(np.meshgrid(x, y), 2).reshape(-1, 2), side, 0)


def _windows(starts: np.ndarray, side: int, label: int) -> Boxes:
    return Boxes(np.hstack([starts, starts + side]).astype(float), np.full(len(starts), label))
