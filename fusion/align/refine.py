"""Take a rough homography to a fraction of a pixel, on ever finer grids."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from fusion.align.check import Agreement, agreement, held_out_agreement
from fusion.align.geometry import (
    affine,
    centre,
    corners,
    distance,
    footprint,
    jacobian,
    project,
)
from fusion.align.patches import SIDE, Patches, Surfaces
from fusion.align.plane import MIN_MATCHES, fit_plane
from fusion.align.view import View

_COARSEST = 104
_HOPELESS = 0.2


@dataclass(frozen=True)
class Fit:
    """A refined homography with its evidence. `error` is a standard error at the board's rim."""

    homography: np.ndarray
    agreement: Agreement
    error: float
    surfaces: Surfaces


class Ladder:
    """Grids from coarse to fine over the part of the frame that a rough homography covers."""

    def __init__(self, moving: View, frame: View, rough: np.ndarray) -> None:
        self.moving, self.frame = moving, frame
        shared = common_outline(moving, frame, rough)
        low, high = shared.min(0), shared.max(0)
        margin = 0.12 * (high - low) + 4
        self._low = np.maximum(low - margin, -0.5)
        self._extent = np.minimum(high + margin, np.array(frame.shape[::-1]) - 0.5) - self._low

        # No axis is sampled much more finely than the coarser camera sees it.
        self._sharpest = np.minimum(1.4 / footprint(np.linalg.inv(rough), frame.shape), 1)
        side = float(np.sqrt((self._extent * self._sharpest).prod()))
        wanted = np.clip(side / 2, min(side, 520), 1600) if side > 170 else min(170, 2.6 * side)
        coarsest = min(_COARSEST, wanted)
        count = int(np.ceil(np.log(wanted / coarsest) / np.log(2.4))) + 1
        self._zooms = np.geomspace(coarsest, wanted, max(count, 2)) / side
        self._patches = cache(self._cut)

    def rough(self, homography: np.ndarray) -> tuple[float, np.ndarray]:
        """Refine on the coarsest grid only. Gives the agreement there, and the homography."""
        share = 0.0
        for pull, tolerance in ((0.002, 2.5), (0.004, 2.0), (0.01, 1.5)):
            step = self._step(0, homography, pull, tolerance, perspective=False)
            if step is None:
                return 0.0, homography
            share, homography = agreement(step.surfaces).share, step.homography
            if step.moved < 0.7:
                break
        return share, homography

    def finish(self, homography: np.ndarray) -> Fit | None:
        """Refine on the finer grids, and judge the result. Gives nothing if it falls apart."""
        last = len(self._zooms) - 1
        for level in range(1, last + 1):
            tolerance = max(self._zooms[level], 1) * (0.9 if level == last else 1.2)
            for attempt in range(4):
                pull = 0.02 if attempt or level > 1 else 0.008
                step = self._step(level, homography, pull, tolerance, perspective=True)
                if step is None:
                    return None
                measured_at, homography = homography, step.homography
                if step.moved < (0.5 if level == last else 1.2):
                    break
                if attempt and agreement(step.surfaces).share < _HOPELESS:
                    return None

        current = self._patches(last).to_grid @ measured_at
        judged = held_out_agreement(step.surfaces, current, tolerance)
        return Fit(homography, judged, step.error, step.surfaces)

    def _cut(self, level: int) -> Patches:
        zoom = self._zooms[level] * self._sharpest
        columns, rows = np.maximum(np.ceil(self._extent * zoom).astype(int), SIDE).tolist()
        to_grid = affine(np.diag(zoom), self._low, np.full(2, -0.5))
        return Patches(self.frame, to_grid, (rows, columns), BLUR * min(self._zooms[level], 1.3))

    def _step(
        self, level: int, homography: np.ndarray, pull: float, tolerance: float, perspective: bool
    ) -> "_Step | None":
        patches = self._patches(level)
        surfaces = patches.compare(self.moving, homography)
        matches = surfaces.matches(pull)
        if (
            len(matches.centres) < MIN_MATCHES
            or np.linalg.matrix_rank(np.cov(matches.centres.T)) < 2
        ):
            return None
        plane = fit_plane(matches, patches.to_grid @ homography, tolerance, perspective)
        improved = np.linalg.inv(patches.to_grid) @ plane.homography
        if not is_plausible(self.moving, self.frame, improved):
            return None

        rim = project(patches.to_grid, common_outline(self.moving, self.frame, improved))
        moved = distance(
            patches.to_grid @ homography @ np.linalg.inv(plane.homography), np.eye(3), rim
        )
        error = plane.error(rim) * np.sqrt(patches.overlap) / self._zooms[level]
        return _Step(improved / improved[2, 2], surfaces, moved, error)


BLUR = 0.8


@dataclass(frozen=True)
class _Step:
    homography: np.ndarray
    surfaces: Surfaces
    moved: float
    error: float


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
    area = cv2.contourArea(shared.astype(np.float32)) if len(shared) > 2 else 0
    return min(area, area / (longest * shortest)) > SIDE**2


def common_outline(moving: View, frame: View, homography: np.ndarray) -> np.ndarray:
    """The polygon of the frame in which both pictures have detail. It may be empty."""
    outlines = project(homography, moving.outline), frame.outline
    _, shared = cv2.intersectConvexConvex(*(outline.astype(np.float32) for outline in outlines))
    return np.zeros((0, 2)) if shared is None else shared.reshape(-1, 2).astype(float)
