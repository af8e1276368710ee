"""What two pictures have in common under a homography, and whether that can be so."""

import cv2
import numpy as np

from fusion.alignment.geometry import area, centre, corners, jacobian, project
from fusion.alignment.patches import SIDE
from fusion.alignment.view import View

_MIN_OVERLAP = 0.15


def is_plausible(moving: View, frame: View, homography: np.ndarray) -> bool:
    """Whether two cameras above one board could be related in this way."""
    if not np.isfinite(homography).all():
        return False
    depth = corners(moving.shape) @ homography[2, :2] + homography[2, 2]
    if depth.min() * depth.max() <= 0 or np.abs(depth).max() > 2.5 * np.abs(depth).min():
        return False
    longest, shortest = np.linalg.svd(jacobian(homography, centre(moving.shape)), compute_uv=False)
    if not 0 < longest < 5 * shortest:
        return False
    shared = common_outline(moving, frame, homography)
    smaller = min(area(project(homography, moving.outline)), area(frame.outline))
    return area(shared) > max(_MIN_OVERLAP * smaller, SIDE**2 * max(longest * shortest, 1))


def common_outline(moving: View, frame: View, homography: np.ndarray) -> np.ndarray:
    """The polygon of the frame in which both pictures have detail. It may be empty."""
    moved = project(homography, moving.outline)
    _, shared = cv2.intersectConvexConvex(moved.astype("f4"), frame.outline.astype("f4"))
    return np.zeros((0, 2)) if shared is None else shared.reshape(-1, 2).astype(float)
