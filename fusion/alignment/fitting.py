"""Fit a rig's distortion to matched patches, and choose its terms on patches that are held out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusion.alignment.basis import FIELD, JITTER, LENS, LENS_SPREAD, PLANE, SWAY, Basis
from fusion.alignment.distortion import Distortion, Lens
from fusion.alignment.patches import Matches

Terms = tuple[str, ...]

WIDE = (5.0, 3.0, 1.8, 1.1, 0.8)
"""Limits, in pixels of the grid, under which a fit finds its matches, then sheds the wrong."""
NARROW = (1.8, 1.1, 0.8, 0.6, 0.5, 0.4, 0.4)
_LAYER = (0.6, 0.6, 0.6, 0.5, 0.4, 0.4)
_EXACT = 0.25

_NOISE = 0.8
"""The error of a match of certainty 1, enlarged because overlapping patches err together."""
_BLOCKS = 6
_CLEAR = 3.0
"""Standard errors, over the blocks, by which a term must help."""
_LARGE, _SMALL = 0.2, 0.06
"""The share of support that a term must add: parallax alone can give a little to any of them."""


class Problem:
    """Robust least squares in pixels of the grid, linear around the model that the patches saw.

    A `known` lens is part of every solution and is not fitted.
    """

    def __init__(
        self, basis: Basis, model: Distortion, matches: Matches, known: Lens | None = None
    ) -> None:
        self._basis, self._model, self._known, self.matches = basis, model, known, matches
        self._targets = basis.to_frame(matches.centres)
        self._sources = model.to_moving(basis.to_frame(matches.centres + matches.offsets))
        self._designs: dict[str, np.ndarray] = {}
        self._systems: dict[Terms, np.ndarray] = {}
        self._supports: dict[Terms, np.ndarray] = {}

        self._wanted = (self._targets - model.flattened(self._sources)) * basis.zoom
        if model.lens and not known:
            self._wanted += self._design(LENS) @ (model.lens.coefficients / LENS_SPREAD)
        self._weights = np.trace(matches.certainty, axis1=1, axis2=2) + 2e-6
        self._root = np.linalg.cholesky(matches.certainty + 1e-6 * np.eye(2)).mT

    def solve(
        self,
        terms: Terms,
        limits: Sequence[float],
        among: np.ndarray | slice = slice(None),
        misfit: np.ndarray | None = None,
    ) -> np.ndarray:
        """The unknowns, after one reweighting for each limit. It starts from the old model."""
        start = self.matches.offsets if misfit is None else misfit
        white = (self._root @ start[..., None])[among, :, 0]
        system, weights = self._system(terms)[among], self._weights[among]
        for limit in limits:
            normal, right = _normal(system, _closeness(white, weights, limit))
            solution = np.linalg.solve(normal, right)
            white = _left(system, solution)
        return solution

    def on_the_board(self, terms: Terms) -> np.ndarray:
        """The solution that most matches lie exactly on.

        Line offsets can follow the tops of a row of parts, so the layers above and below are tried.
        """
        solutions = [self.solve(terms, NARROW)]
        misfit = self.misfit(terms, solutions[0])
        for along in (-1.2, -0.5, 0.5, 1.2):
            solutions.append(self.solve(terms, _LAYER, misfit=misfit + np.array([0, along])))
        return max(solutions, key=lambda solution: self._support(terms, solution, _EXACT).sum())

    def misfit(self, terms: Terms, solution: np.ndarray) -> np.ndarray:
        """(n, 2): the shift that would bring each match to where the solution expects it."""
        return self._wanted - self._joined(terms) @ solution

    def model(self, terms: Terms, solution: np.ndarray) -> Distortion:
        ends = np.cumsum([self._design(term).shape[2] for term in (PLANE, *terms)])
        unknowns = dict(zip((PLANE, *terms), np.split(solution, ends[:-1]), strict=True))
        model = self._basis.model(self._model.matrix, unknowns)
        return replace(model, lens=self._known) if self._known else model

    def lens_precision(self, terms: Terms, solution: np.ndarray) -> np.ndarray:
        """The inverse covariance of the lens's coefficients. The lens must be the first term."""
        system = self._system(terms)
        normal, _ = _normal(system, _closeness(_left(system, solution), self._weights, NARROW[-1]))
        lens = slice(8, 8 + len(LENS_SPREAD))
        covariance = np.linalg.inv(normal)[lens, lens] * np.outer(LENS_SPREAD, LENS_SPREAD)
        return np.linalg.inv(covariance * _NOISE**2)

    def may_bend(self, terms: Terms) -> bool:
        """A first look, with a lower bar, since patches that lie far off are not yet found."""
        return self._calls_for(terms, (), _SMALL, clear=_CLEAR - 1)

    def chosen(self, usual: Terms) -> Terms:
        """Add each rare term that is clearly called for, then drop each that hardly helps."""
        terms = usual
        for term, least in ((JITTER, _SMALL), (SWAY, _SMALL), (FIELD, _LARGE)):
            if self._calls_for((*terms, term), terms, least):
                terms = (*terms, term)
        for term in terms:
            rest = tuple(other for other in terms if other != term)
            if self._held_out(terms).sum() < (1 + _SMALL / 3) * self._held_out(rest).sum():
                terms = rest
        return terms if self._calls_for(terms, ()) else ()

    def _calls_for(
        self, more: Terms, fewer: Terms, least: float = _LARGE, clear: float = _CLEAR
    ) -> bool:
        """Whether more terms predict held-out blocks much better, and all over the board."""
        better, worse = self._held_out(more), self._held_out(fewer)
        gains = (better - worse)[better + worse > 0]
        is_large = gains.sum() > least * worse.sum()
        return bool(is_large and gains.sum() > clear * gains.std() * np.sqrt(len(gains)))

    def _held_out(self, terms: Terms) -> np.ndarray:
        """Each block's support for a fit to the blocks of the other colour, as on a chessboard.

        Blocks are larger than most parts, so a tall part cannot vouch for itself.
        """
        if terms not in self._supports:
            blocks = self._basis.blocks(self.matches.centres, _BLOCKS)
            colour = blocks.sum(1) % 2 == 0
            support = np.empty(len(colour))
            for fitted in (colour, ~colour):
                white = _left(self._system(terms), self.solve(terms, WIDE, fitted))
                squared = _squared(white, self._weights)
                support[~fitted] = (np.sqrt(self._weights) / (1 + 4 * squared))[~fitted]
            self._supports[terms] = np.bincount(blocks @ [1, _BLOCKS], support, _BLOCKS**2)
        return self._supports[terms]

    def _support(self, terms: Terms, solution: np.ndarray, limit: float) -> np.ndarray:
        white = _left(self._system(terms), solution)
        return np.sqrt(self._weights) * _closeness(white, self._weights, limit) ** 2

    def _system(self, terms: Terms) -> np.ndarray:
        """(n, 2, unknowns + 1): both sides of the equations, weighted by certainty."""
        if terms not in self._systems:
            self._systems[terms] = self._root @ np.dstack([self._joined(terms), self._wanted])
        return self._systems[terms]

    def _joined(self, terms: Terms) -> np.ndarray:
        return np.dstack([self._design(term) for term in (PLANE, *terms)])

    def _design(self, term: str) -> np.ndarray:
        if term not in self._designs:
            design = self._basis.design(term, self._model, self._sources, self._targets)
            self._designs[term] = design
        return self._designs[term]


def _normal(system: np.ndarray, closeness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weighted = (system * closeness[:, None, None]).reshape(-1, system.shape[2])
    sums = weighted.T @ weighted
    return sums[:-1, :-1] + _NOISE**2 * np.eye(len(sums) - 1), sums[:-1, -1]


def _left(system: np.ndarray, solution: np.ndarray) -> np.ndarray:
    """(n, 2): the weighted misfit that a solution leaves."""
    return (system.reshape(-1, system.shape[2]) @ np.append(-solution, 1)).reshape(-1, 2)


def _squared(white: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return 1.5 * (white[:, 0] ** 2 + white[:, 1] ** 2) / weights


def _closeness(white: np.ndarray, weights: np.ndarray, limit: float) -> np.ndarray:
    return np.maximum(1 - _squared(white, weights) / limit**2, 0)
