"""Alignments that a user supplies, as corresponding points or as a matrix.

Their scores mean nothing until `aligner.judge` has compared them with the pictures.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fusion.alignment.geometry import project
from fusion.alignment.result import Alignment
from registry import FusionError

MAX_SCALE, MAX_STRETCH = 200, 50
MAX_MISFIT = 3.0
"""How far, in pixels of the coarser picture, a point may lie from where the others put it."""


def as_alignment(given: Any) -> Alignment:
    """An alignment that may be applied, from one or from a matrix, which may be a tensor."""
    if not isinstance(given, Alignment):
        return from_matrix(given.tolist() if hasattr(given, "tolist") else given)
    if not given.ok:
        raise FusionError(f"This alignment failed, so it is not applied. {given.reason}")
    return given


def from_matrix(matrix: ArrayLike) -> Alignment:
    """Trust a 3 × 3 homography, or a 2 × 3 affine map, from moving to frame pixel centres."""
    homography = _numbers(matrix, "The matrix")
    homography = homography[0] if homography.ndim == 3 and len(homography) == 1 else homography
    if homography.shape == (2, 3):
        homography = np.vstack([homography, [0, 0, 1]])
    if homography.shape != (3, 3):
        raise FusionError(
            f"The matrix has shape {homography.shape}. Give three rows of three numbers."
        )
    if homography[2, 2] == 0 or _is_flat(homography / homography[2, 2]):
        raise FusionError(
            f"The matrix flattens the picture, or scales it over {MAX_SCALE} times. "
            "Check its numbers."
        )
    return Alignment(homography / homography[2, 2], ok=True, score=0.0, reason="Given as a matrix.")


def from_points(moving_points: ArrayLike, frame_points: ArrayLike) -> Alignment:
    """Fit (x, y) pairs: an affine map to three, a homography to four or more."""
    moving, frame = _points(moving_points), _points(frame_points)
    if len(moving) != len(frame):
        raise FusionError(
            f"There are {len(moving)} points in one picture and {len(frame)} in the other. "
            "Give the same spots in the same order."
        )

    homography = _fit(moving, frame)
    misfit = np.minimum(
        np.linalg.norm(project(homography, moving) - frame, axis=1),
        np.linalg.norm(project(np.linalg.inv(homography), frame) - moving, axis=1),
    )
    if misfit.max() > MAX_MISFIT:
        raise FusionError(
            f"The points disagree: the best fit misses pair {misfit.argmax() + 1} by "
            f"{misfit.max():.1f} px, and {MAX_MISFIT:g} is the limit. "
            "Check their order, and that each is [x, y]."
        )
    return Alignment(homography, ok=True, score=0.0, reason=f"Fitted to {len(moving)} points.")


def _fit(moving: np.ndarray, frame: np.ndarray) -> np.ndarray:
    homogeneous = np.column_stack([moving, np.ones(len(moving))])
    if len(moving) == 3:
        return np.vstack([np.linalg.solve(homogeneous, frame).T, [0, 0, 1]])

    homography, _ = cv2.findHomography(moving, frame)
    # Any four points fit exactly, but a swapped pair folds the picture and three in a line tear it.
    if homography is not None and np.isfinite(homography).all() and not _is_flat(homography):
        depth = homogeneous @ homography[2]
        if depth.min() > depth.max() / 4 > 0:
            return homography
    raise FusionError(
        "No view of a flat board fits the points. Check that both lists are in the same order, "
        "and choose spots near the board's four corners."
    )


def _points(values: ArrayLike) -> np.ndarray:
    points = _numbers(values, "The list of points")
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 3:
        raise FusionError(
            f"The list of points has shape {points.shape}. Give three or more [x, y] pairs."
        )
    if len(np.unique(points, axis=0)) < len(points):
        raise FusionError("A point is listed twice. Give each spot once.")
    along, across = np.linalg.svd(points - points.mean(0), compute_uv=False)
    if across < along / 50:
        raise FusionError("The points lie on one line. Choose spots near the board's corners.")
    return points


def _numbers(values: ArrayLike, what: str) -> np.ndarray:
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise FusionError(f"{what} must hold only numbers, in rows of equal length.") from None
    if not np.isfinite(numbers).all():
        raise FusionError(f"{what} holds a value that is not a finite number.")
    return numbers


def _is_flat(homography: np.ndarray) -> bool:
    linear = homography[:2, :2] - np.outer(homography[:2, 2], homography[2, :2])
    longest, shortest = np.linalg.svd(linear, compute_uv=False)
    return not 1 / MAX_SCALE <= shortest <= longest <= MAX_SCALE or longest > MAX_STRETCH * shortest
