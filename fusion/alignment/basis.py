"""The terms that a fit may add to a homography, laid out over the patches of one grid.

Every unknown is scaled so that, before any patch is seen, it is believed to be a standard normal.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from fusion.alignment.distortion import Distortion, Lens, Offsets
from fusion.alignment.geometry import affine, jacobian, project
from fusion.alignment.patches import SIDE
from fusion.alignment.plane import design_of

PLANE, LENS, FIELD = "plane", "lens", "field"
LINES, JITTER, SWAY = "lines", "jitter", "sway"
"""Offsets of each scan line: slow ones along the belt, quick ones along it, slow ones across."""

LENS_SPREAD = np.array([0.08, 0.01, 0.004, 0.004])
_PLANE_SPREAD, _FIELD_SPREAD = 30.0, 2.0
"""In pixels of the grid."""
_WAVES = {LINES: (1, 3.0, 60.0), JITTER: (1, 1.5, 20.0), SWAY: (0, 3.0, 60.0)}
"""The axis, the usual size, and the number of lines over which the offset changes little."""
_MOST_LINE_STEPS = 128
_FIELD_CELLS = 4


class Basis:
    """`lens` has the moving picture's centre and radius. `centres` are the grid's patches."""

    def __init__(self, to_grid: np.ndarray, centres: np.ndarray, lens: Lens) -> None:
        self.zoom, self._start = np.diag(to_grid)[:2], to_grid[:2, 2]
        self._lens = lens
        self._low = centres.min(0) - SIDE / 2
        self._extent = centres.max(0) + SIDE / 2 - self._low
        self._radius = self._extent.max() / 2
        middle = self.to_frame(self._low + self._extent / 2)
        self._to_unit = affine(np.diag(self.zoom / self._radius), middle, np.zeros(2))

        steps = int(np.clip(np.ceil(self._extent[1] / (0.75 * SIDE)), 1, _MOST_LINE_STEPS))
        self._lines = self._offsets(np.array([0, steps]))
        self._waves = cache(partial(_waves, np.arange(steps + 3) * self._extent[1] / steps))

        cells = np.ceil(_FIELD_CELLS * self._extent / np.sqrt(self._extent.prod()))
        self._field = self._offsets(cells.clip(1, 4 * _FIELD_CELLS).astype(int))

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        return (points - self._start) / self.zoom

    def blocks(self, centres: np.ndarray, count: int) -> np.ndarray:
        """(n, 2): the column and row of each patch among `count` × `count` blocks."""
        return ((centres - self._low) / self._extent * count).astype(int)

    def design(
        self, term: str, model: Distortion, sources: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """(n, 2, unknowns): how far each unknown moves each source past its target, on the grid."""
        if term == PLANE:
            unit = project(self._to_unit, model.flattened(sources))
            return design_of(unit, unit) * _PLANE_SPREAD
        if term == LENS:
            lenses = (replace(self._lens, coefficients=one) for one in np.diag(LENS_SPREAD))
            moves = np.dstack([lens.undistort(sources) - sources for lens in lenses])
            return self.zoom[:, None] * jacobian(model.matrix, sources.mean(0)) @ moves
        if term == FIELD:
            weights = _weights(self._field, targets) * _FIELD_SPREAD
            return -np.einsum("nk,ab->nakb", weights, np.eye(2)).reshape(len(weights), 2, -1)
        return -np.tensordot(_weights(self._lines, targets), self._waves(term), 1)

    def model(self, matrix: np.ndarray, unknowns: dict[str, np.ndarray]) -> Distortion:
        """The model with these terms. The plane's unknowns are a correction to `matrix`."""
        correction = np.append(unknowns[PLANE] * _PLANE_SPREAD / self._radius, 0).reshape(3, 3)
        matrix = np.linalg.solve(self._to_unit, (np.eye(3) + correction) @ self._to_unit @ matrix)

        lens = lines = field = None
        if LENS in unknowns:
            lens = replace(self._lens, coefficients=unknowns[LENS] * LENS_SPREAD)
        if waves := [self._waves(term) @ unknowns[term] for term in _WAVES if term in unknowns]:
            lines = self._filled(self._lines, np.sum(waves, axis=0))
        if FIELD in unknowns:
            field = self._filled(self._field, unknowns[FIELD] * _FIELD_SPREAD)
        return Distortion(matrix / matrix[2, 2], lens, lines, field)

    def _offsets(self, cells: np.ndarray) -> Offsets:
        x, y = self.to_frame(self._low).tolist()
        across, down = (self._extent / self.zoom / np.maximum(cells, 1)).tolist()
        values = np.zeros((cells[1] + 3, cells[0] + 3 if cells[0] else 1, 2))
        return Offsets((x, y), (across, down), values)

    def _filled(self, offsets: Offsets, on_grid: np.ndarray) -> Offsets:
        values = on_grid.reshape(offsets.values.shape) / self.zoom
        return replace(offsets, values=values.round(4))


def _weights(offsets: Offsets, points: np.ndarray) -> np.ndarray:
    """(n, values): the share of each of a spline's values in each point."""
    dense = np.zeros((len(points), offsets.values[..., 0].size))
    for index, weight in offsets.taps(points):
        dense[np.arange(len(points)), index] = weight
    return dense


def _waves(places: np.ndarray, term: str) -> np.ndarray:
    """(places, 2, waves), whose sum under standard normal weights is a Matérn 5/2 process."""
    axis, size, reach = _WAVES[term]
    gaps = np.sqrt(5) * np.abs(places[:, None] - places) / reach
    variances, shapes = np.linalg.eigh((1 + gaps + gaps**2 / 3) * np.exp(-gaps))
    kept = variances > 1e-3
    waves = size * shapes[:, kept] * np.sqrt(variances[kept])
    return waves[:, None] * np.eye(2)[axis, :, None]
