"""Take a rough homography to a fraction of a pixel, on ever finer grids."""

from dataclasses import dataclass

import numpy as np

from fusion.alignment.check import Agreement, agreement, held_out_agreement
from fusion.alignment.geometry import affine, distance, footprint, project
from fusion.alignment.overlap import common_outline, is_plausible
from fusion.alignment.patches import SIDE, Patches, Surfaces
from fusion.alignment.plane import MIN_MATCHES, fit_plane
from fusion.alignment.view import View

_COARSEST = 104
_HOPELESS = 0.15


@dataclass(frozen=True)
class Fit:
    """A refined homography with its evidence.

    `error` is the standard error at the rim of the board, in pixels of the coarser picture.
    """

    homography: np.ndarray
    agreement: Agreement
    error: float
    surfaces: Surfaces
    ladder: "Ladder"


@dataclass(frozen=True)
class _Step:
    homography: np.ndarray
    surfaces: Surfaces
    moved: float
    error: float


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
        moving_pixel = footprint(np.linalg.inv(rough), frame.shape)
        self._sharpest = np.minimum(1.4 / moving_pixel, 1)
        # A shrunken picture is crisper than one taken at that size, so it is blurred more.
        finer = -np.log2(moving_pixel).mean()
        self._blurs = np.interp([finer, -finer], [-1, 0, 1], [0.55, 0.7, 1.0])

        side = float(np.sqrt((self._extent * self._sharpest).prod()))
        finest = _finest_side(side)
        narrowest = float((self._extent * self._sharpest).min())
        coarsest = min(max(_COARSEST, 2.5 * SIDE * side / narrowest), finest)
        self._last = max(int(np.ceil(np.log(finest / coarsest) / np.log(2.4))), 1)
        self._zooms = np.geomspace(coarsest, finest, self._last + 1) / side
        self.patch_side = SIDE / (self._zooms[-1] * self._sharpest.min())
        self._cut: dict[int, Patches] = {}

    def rough(self, homography: np.ndarray) -> tuple[float, np.ndarray]:
        """Refine on the coarsest grid only. Gives the agreement there, and the homography."""
        for pull, tolerance in ((0.002, 2.5), (0.004, 2.0), (0.01, 1.5)):
            step = self._step(0, homography, pull, tolerance)
            if step is None:
                return 0.0, homography
            homography = step.homography
            if step.moved < 0.7:
                break
        assert step
        return agreement(step.surfaces).share, homography

    def finish(self, homography: np.ndarray) -> Fit | None:
        """Refine on the finer grids, and judge the result. Gives nothing if it falls apart."""
        for level in range(1, self._last + 1):
            tolerance, settled = (0.9, 0.5) if level == self._last else (1.2, 1.2)
            tolerance *= max(self._zooms[level], 1)
            for attempt in range(4):
                pull = 0.02 if attempt or level > 1 else 0.008
                step = self._step(level, homography, pull, tolerance)
                if step is None:
                    return None
                measured_at, homography = homography, step.homography
                if step.moved < settled:
                    break
                if attempt and agreement(step.surfaces).share < _HOPELESS:
                    return None

        assert step
        current = self._patches(self._last).to_grid @ measured_at
        judged = held_out_agreement(step.surfaces, current, tolerance)
        return Fit(homography, judged, step.error, step.surfaces, self)

    def _patches(self, level: int) -> Patches:
        if level not in self._cut:
            zoom = self._zooms[level] * self._sharpest
            columns, rows = np.maximum(np.ceil(self._extent * zoom).astype(int), SIDE).tolist()
            to_grid = affine(np.diag(zoom), self._low, np.full(2, -0.5))
            blurs = self._blurs * np.clip(self._zooms[level], 0.5, 1.3)
            self._cut[level] = Patches(self.frame, to_grid, (rows, columns), blurs)
        return self._cut[level]

    def _step(
        self, level: int, homography: np.ndarray, pull: float, tolerance: float
    ) -> _Step | None:
        patches = self._patches(level)
        surfaces = patches.compare(self.moving, homography)
        matches = surfaces.matches(pull)
        if len(matches.centres) < MIN_MATCHES:
            return None

        current = patches.to_grid @ homography
        plane = fit_plane(matches, current, tolerance, level > 0, polish=level == self._last)
        improved = np.linalg.solve(patches.to_grid, plane.homography)
        if not is_plausible(self.moving, self.frame, improved):
            return None

        rim = project(patches.to_grid, common_outline(self.moving, self.frame, improved))
        moved = distance(current @ np.linalg.inv(plane.homography), np.eye(3), rim)
        error = plane.error(rim) * np.sqrt(patches.overlap) / self._zooms[level]
        return _Step(improved / improved[2, 2], surfaces, moved, error)


def _finest_side(side: float) -> float:
    """Small boards are enlarged to hold enough patches. Large ones hold plenty at half size."""
    if side < 170:
        return min(170, 2.6 * side)
    return min(side, float(np.clip(side / 2, 480, 1600)))
