"""Fit the board's plane to matched patches, of which many are wrong or stand above it."""

from dataclasses import dataclass

import numpy as np

from fusion.align.geometry import affine, project
from fusion.align.patches import Matches

MIN_MATCHES = 6
_AFFINE, _PROJECTIVE = 6, 8
_TRIALS = 96
_SCORED = 400


@dataclass(frozen=True)
class Plane:
    """A homography from source points to the patches' grid, with its covariance."""

    homography: np.ndarray
    to_unit: np.ndarray
    covariance: np.ndarray

    def error(self, points: np.ndarray) -> float:
        """The largest standard error at these points of the grid, in its pixels."""
        unit = project(self.to_unit, points)
        design = _design(unit, unit)
        variance = np.einsum("nap,pq,naq->n", design, self.covariance, design)
        return float(np.sqrt(variance.max()))


def fit_plane(matches: Matches, current: np.ndarray, tolerance: float, perspective: bool) -> Plane:
    """Improve `current`, the homography under which the matches were measured.

    Matches further than `tolerance` pixels from the plane count for nothing. Perspective is fitted
    only if allowed, and kept only if the matches clearly call for it.
    """
    middle = matches.centres.mean(0)
    radius = float(np.sqrt(matches.centres.var(0).sum())) + 1
    to_unit = affine(np.eye(2) / radius, middle, np.zeros(2))

    # The unknown is a correction to the affine part of `current`, so it is always near the identity.
    sources = project(np.linalg.inv(current), matches.centres + matches.offsets)
    homogeneous = np.column_stack([sources, np.ones(len(sources))])
    flat = np.vstack([np.linalg.lstsq(homogeneous, project(current, sources))[0].T, [0, 0, 1]])
    start, target = project(to_unit @ flat, sources), project(to_unit, matches.centres)
    problem = _Problem(_design(start, target), (target - start) * radius, matches.certainty)

    misfit = _consensus(problem, -matches.offsets, target, tolerance)
    solution, covariance = problem.solve(misfit, tolerance, _PROJECTIVE if perspective else _AFFINE)
    tilt = solution[_AFFINE:]
    if perspective and tilt @ np.linalg.solve(covariance[_AFFINE:, _AFFINE:], tilt) < 20:
        solution, _ = problem.solve(problem.misfit(solution), tolerance, _AFFINE)

    correction = np.eye(3) + np.append(solution / radius, 0).reshape(3, 3)
    homography = np.linalg.inv(to_unit) @ correction @ to_unit @ flat
    return Plane(homography, to_unit, covariance)


class _Problem:
    """Least squares for `design @ solution = shifts`, in pixels, reweighted against outliers."""

    def __init__(self, design: np.ndarray, shifts: np.ndarray, certainty: np.ndarray) -> None:
        self.design, self.shifts = design, shifts
        self.weights = certainty[:, 0, 0] + certainty[:, 1, 1] + 1e-9
        self.directions = certainty / self.weights[:, None, None] * 1.5
        self.weighted = certainty @ design

    def misfit(self, solution: np.ndarray) -> np.ndarray:
        return self.shifts - (self.design.reshape(-1, _PROJECTIVE) @ solution).reshape(-1, 2)

    def squared(self, misfit: np.ndarray, chosen: slice = slice(None)) -> np.ndarray:
        x, y, metric = misfit[..., 0], misfit[..., 1], self.directions[chosen]
        return metric[:, 0, 0] * x * x + 2 * metric[:, 0, 1] * x * y + metric[:, 1, 1] * y * y

    def solve(
        self, misfit: np.ndarray, tolerance: float, unknowns: int
    ) -> tuple[np.ndarray, np.ndarray]:
        prior = np.diag([1e-4] * _AFFINE + [1e-3 if unknowns == _PROJECTIVE else 1e9] * 2)
        for _ in range(8):
            squared = self.squared(misfit)
            kept = np.maximum(1 - squared / tolerance**2, 0) ** 2
            weighted = (self.weighted * kept[:, None, None]).reshape(-1, _PROJECTIVE)
            normal = np.einsum("np,nq->pq", weighted, self.design.reshape(-1, _PROJECTIVE)) + prior
            solution = np.linalg.solve(normal, np.einsum("np,n->p", weighted, self.shifts.ravel()))
            misfit = self.misfit(solution)

        freedom = max(2 * kept.sum() - unknowns, 0.1)
        variance = ((kept * self.weights * squared).sum() + 0.05) / freedom
        return solution, variance * np.linalg.inv(normal)


def _consensus(
    problem: _Problem, misfit: np.ndarray, points: np.ndarray, tolerance: float
) -> np.ndarray:
    """The misfit left by the affine correction, out of many through three matches, that most join."""
    rng = np.random.default_rng(0)
    strength = np.linalg.det(problem.directions).clip(1e-6) * problem.weights**2
    triples = rng.choice(len(points), (_TRIALS, 3), p=strength / strength.sum())
    homogeneous = np.column_stack([points, np.ones(len(points))])
    triples = triples[np.abs(np.linalg.det(homogeneous[triples])) > 0.1]

    corrections = np.linalg.solve(homogeneous[triples], misfit[triples])
    corrections = np.concatenate([np.zeros((1, 3, 2)), corrections])
    some = slice(None, None, len(points) // _SCORED + 1)
    squared = problem.squared(misfit[some] - homogeneous[some] @ corrections, some)
    support = (np.maximum(1 - squared / tolerance**2, 0) ** 3 * problem.weights[some] ** 0.5).sum(1)
    return misfit - homogeneous @ corrections[support.argmax()]


def _design(start: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(n, 2, 8): how each entry of a homography near the identity moves each point."""
    design = np.zeros((len(start), 2, _PROJECTIVE))
    design[:, 0, 0:2] = design[:, 1, 3:5] = start
    design[:, 0, 2] = design[:, 1, 5] = 1
    design[:, :, 6:] = -target[:, :, None] * start[:, None, :]
    return design
