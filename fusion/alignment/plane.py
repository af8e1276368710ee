"""Fit the board's plane to matched patches, of which many are wrong or stand above it."""

from dataclasses import dataclass

import numpy as np

from fusion.alignment.geometry import affine, flattened, project
from fusion.alignment.patches import Matches

MIN_MATCHES = 6
_AFFINE, _PROJECTIVE = 6, 8
_KEPT = 8
_SCORED = 400
_NEAR = 3.5
_CLEAR_TILT = 8  # Chi-squared, with two degrees of freedom.


@dataclass(frozen=True)
class Plane:
    """A homography from source points to the patches' grid, with its covariance."""

    homography: np.ndarray
    to_unit: np.ndarray
    covariance: np.ndarray

    def error(self, points: np.ndarray) -> float:
        """The largest standard error at these points of the grid, in its pixels."""
        unit = project(self.to_unit, points)
        design = design_of(unit, unit)
        variance = np.einsum("nap,pq,naq->n", design, self.covariance, design)
        return float(np.sqrt(variance.max()))


def fit_plane(
    matches: Matches, current: np.ndarray, tolerance: float, perspective: bool, polish: bool = False
) -> Plane:
    """Improve `current`, the homography under which the matches were measured.

    Matches further than `tolerance` pixels from the plane count for nothing. Perspective is fitted
    only if allowed, and kept only if the matches clearly call for it.
    """
    radius = float(np.sqrt(matches.centres.var(0).sum())) + 1
    to_unit = affine(np.eye(2) / radius, matches.centres.mean(0), np.zeros(2))

    # The unknown is a small correction to the affine part of `current`.
    sources = project(np.linalg.inv(current), matches.centres + matches.offsets)
    flat = flattened(current, sources.mean(0))
    start, target = project(to_unit @ flat, sources), project(to_unit, matches.centres)
    problem = _Problem(start, target, radius, matches.certainty)
    unknowns = _PROJECTIVE if perspective else _AFFINE

    misfit, limit = problem.consensus(-matches.offsets, tolerance, trials=96)[0], tolerance
    for _ in range(3):
        solution = problem.solve(misfit, limit, unknowns, rounds=2)
        misfit = problem.misfit(solution)
        # Precise matches allow a tighter limit, which sheds even low parts.
        limit = float(np.clip(1.7 * problem.scatter(misfit, tolerance), 0.3 * tolerance, tolerance))
    if polish:
        solution = problem.restarted(solution, limit)

    covariance = problem.covariance(solution, limit)
    tilt = solution[_AFFINE:]
    if perspective and tilt @ np.linalg.solve(covariance[_AFFINE:, _AFFINE:], tilt) < _CLEAR_TILT:
        solution = problem.solve(problem.misfit(solution), limit, _AFFINE, rounds=3)

    correction = np.eye(3) + np.append(solution / radius, 0).reshape(3, 3)
    return Plane(np.linalg.inv(to_unit) @ correction @ to_unit @ flat, to_unit, covariance)


class _Problem:
    """Least squares in pixels, reweighted against outliers. Leading axes hold separate attempts.

    Sums over matches use einsum, whose result does not depend on the number of threads.
    """

    def __init__(
        self, start: np.ndarray, target: np.ndarray, radius: float, certainty: np.ndarray
    ) -> None:
        self._points = target
        self._design = design_of(start, target)
        self._shifts = (target - start) * radius
        self._weights = certainty[:, 0, 0] + certainty[:, 1, 1] + 1e-9
        self._metric = 1.5 * certainty / self._weights[:, None, None]
        both_sides = np.dstack([self._design, self._shifts])
        self._equations = (certainty @ self._design).mT @ both_sides

    def misfit(self, solution: np.ndarray) -> np.ndarray:
        moved = solution @ self._design.reshape(-1, _PROJECTIVE).T
        return self._shifts - moved.reshape(*solution.shape[:-1], -1, 2)

    def scatter(self, misfit: np.ndarray, tolerance: float) -> float:
        distances = np.sqrt(self._squared(misfit).clip(0))
        near = distances[distances < 1.5 * tolerance]
        return float(np.median(near)) if len(near) else tolerance

    def solve(
        self,
        misfit: np.ndarray,
        limit: float,
        unknowns: int,
        rounds: int,
        among: np.ndarray | bool = True,
    ) -> np.ndarray:
        for _ in range(rounds):
            normal, right = self._normal(self._closeness(misfit, limit) ** 2 * among, unknowns)
            solution = np.linalg.solve(normal, right)[..., 0]
            misfit = self.misfit(solution)
        return solution

    def covariance(self, solution: np.ndarray, limit: float) -> np.ndarray:
        misfit = self.misfit(solution)
        kept = self._closeness(misfit, limit) ** 2
        freedom = max(2 * kept.sum() - _PROJECTIVE, 0.1)
        variance = ((kept * self._weights * self._squared(misfit)).sum() + 0.05) / freedom
        return variance * np.linalg.inv(self._normal(kept, _PROJECTIVE)[0])

    def consensus(self, misfit: np.ndarray, limit: float, trials: int) -> np.ndarray:
        """What is left after affine corrections through three matches each, the best few first."""
        odds = np.linalg.det(self._metric).clip(1e-6) * self._weights**2
        triples = np.random.default_rng(0).choice(len(odds), (trials, 3), p=odds / odds.sum())
        points = np.column_stack([self._points, np.ones(len(odds))])
        triples = triples[np.abs(np.linalg.det(points[triples])) > 0.3]

        corrections = np.linalg.solve(points[triples], misfit[triples])
        corrections = np.concatenate([np.zeros((1, 3, 2)), corrections])
        some = slice(None, None, len(odds) // _SCORED + 1)
        support = self._support(misfit[some] - points[some] @ corrections, limit, some)
        return misfit - points @ corrections[np.argsort(-support, kind="stable")[:_KEPT]]

    def restarted(self, solution: np.ndarray, limit: float) -> np.ndarray:
        """Start again in many ways, and keep the plane that most matches lie exactly on.

        A fit to the whole can lean to take in a tall connector along one edge, which some half of
        the board is free of.
        """
        angles = np.arange(8) * np.pi / 4
        along = np.column_stack([np.cos(angles), np.sin(angles)]) @ self._points.T
        inward = -np.vstack([np.abs(self._points.T), np.linalg.norm(self._points, axis=1)])
        places = np.vstack([along, inward])
        halves = places > np.median(places, axis=1, keepdims=True)

        misfit = self.misfit(solution)
        partial = self.solve(misfit, 1.5 * limit, _AFFINE, rounds=4, among=halves)
        broad = self.solve(misfit, 1.5 * _NEAR, _AFFINE, rounds=4)
        starts = self.misfit(np.vstack([solution, broad, partial]))
        starts = np.concatenate([starts, self.consensus(misfit, limit, trials=300)])
        ends = self.solve(starts, limit, _PROJECTIVE, rounds=8)
        return ends[self._support(self.misfit(ends), 0.5 * limit).argmax()]

    def _support(self, misfit: np.ndarray, limit: float, some: slice = slice(None)) -> np.ndarray:
        """Near misses count too, or a scan with a wobble would be fitted along one slope of it."""
        exact, near = (self._closeness(misfit, reach, some) ** 3 for reach in (limit, _NEAR))
        return ((exact + 0.3 * near) * np.sqrt(self._weights[some])).sum(-1)

    def _normal(self, kept: np.ndarray, unknowns: int) -> tuple[np.ndarray, np.ndarray]:
        prior = np.diag([1e-4] * _AFFINE + [1e-3 if unknowns == _PROJECTIVE else 1e9] * 2)
        sums = np.einsum("...n,npq->...pq", kept, self._equations)
        return sums[..., :-1] + prior, sums[..., -1:]

    def _closeness(self, misfit: np.ndarray, limit: float, some: slice = slice(None)) -> np.ndarray:
        return np.maximum(1 - self._squared(misfit, some) / limit**2, 0)

    def _squared(self, misfit: np.ndarray, some: slice = slice(None)) -> np.ndarray:
        x, y, metric = misfit[..., 0], misfit[..., 1], self._metric[some]
        return metric[:, 0, 0] * x * x + 2 * metric[:, 0, 1] * x * y + metric[:, 1, 1] * y * y


def design_of(start: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(n, 2, 8): how each entry of a homography near the identity moves each point."""
    design = np.zeros((len(start), 2, _PROJECTIVE))
    design[:, 0, 0:2] = design[:, 1, 3:5] = start
    design[:, 0, 2] = design[:, 1, 5] = 1
    design[:, :, 6:] = -target[:, :, None] * start[:, None, :]
    return design
