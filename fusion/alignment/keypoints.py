"""Find rough alignments from SIFT keypoints, which need little overlap and no square edges."""

from collections.abc import Iterator

import cv2
import numpy as np

from fusion.alignment.geometry import project
from fusion.alignment.view import View

_PIXELS = 480**2
_KEYPOINTS = 2000


def matched_keypoints(moving: View, frame: View) -> list[np.ndarray]:
    """One affine map for each of plain, mirrored, inverted and both, where matches support it."""
    moving_points, moving_descriptors, _ = _describe(moving)
    frame_points, frame_descriptors, frame_pixel = _describe(frame)
    if min(len(moving_points), len(frame_points)) < 6:
        return []

    found = []
    for descriptors in _variants(moving_descriptors):
        similarity = frame_descriptors @ descriptors.T
        nearest, rows = similarity.argmax(1), np.arange(len(similarity))
        best = similarity[rows, nearest]
        similarity[rows, nearest] = 0
        ratio = (1 - best) / (1.0001 - similarity.max(1))
        distinct = np.argsort(ratio, kind="stable")[:200]
        distinct = distinct[np.sort(np.unique(nearest[distinct], return_index=True)[1])]
        if len(distinct) < 6:
            continue
        matrix, inliers = cv2.estimateAffine2D(
            moving_points[nearest[distinct]],
            frame_points[distinct],
            ransacReprojThreshold=4 * frame_pixel,
            maxIters=5000,
        )
        if matrix is not None and inliers.sum() >= 6:
            found.append(np.vstack([matrix, [0, 0, 1]]))
    return found


def _describe(view: View) -> tuple[np.ndarray, np.ndarray, float]:
    """Keypoints, their unit descriptors, and the size of the pixels that they were found on."""
    to_grid, shape = view.fitted(min(_PIXELS, 4 * view.shape[0] * view.shape[1]))
    grey = cv2.cvtColor(view.picture(to_grid, shape), cv2.COLOR_RGB2GRAY)
    grey = cv2.subtract(grey, cv2.GaussianBlur(grey, (0, 0), 12))
    contrast = np.sqrt(cv2.GaussianBlur(grey**2, (0, 0), 12))
    even = (128 + 60 * grey / (contrast + 0.3 * contrast.mean() + 1)).clip(0, 255).astype(np.uint8)

    keypoints, descriptors = cv2.SIFT.create(_KEYPOINTS).detectAndCompute(even, None)
    if not keypoints:
        return np.zeros((0, 2)), np.zeros((0, 128)), 1.0
    # OpenCV's order depends on its threads.
    places = np.array([(*point.pt, point.size, point.angle) for point in keypoints])
    order = np.lexsort(places.T)
    rooted = np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-6))
    return project(np.linalg.inv(to_grid), places[order, :2]), rooted[order], 1 / to_grid[0, 0]


def _variants(descriptors: np.ndarray) -> Iterator[np.ndarray]:
    """Mirroring a picture or inverting its contrast only reorders a descriptor's 4 × 4 × 8 bins."""
    plain = descriptors.reshape(-1, 4, 4, 8)
    for bins in (plain, plain[:, ::-1, :, -np.arange(8)]):
        yield bins.reshape(-1, 128)
        yield bins[:, ::-1, ::-1].reshape(-1, 128)
