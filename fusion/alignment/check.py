"""Judge a fit by patches that it was not fitted to."""

from dataclasses import dataclass

import numpy as np

from fusion.alignment.geometry import project
from fusion.alignment.patches import REACH, SIDE, Surfaces
from fusion.alignment.plane import MIN_MATCHES, fit_plane


@dataclass(frozen=True)
class Agreement:
    """`share` of the patches lie where they were predicted, beyond the share that chance gives.

    `patches` is their number, each discounted by how easily it would agree anywhere.
    """

    share: float
    patches: float


def agreement(surfaces: Surfaces, predicted: np.ndarray | None = None) -> Agreement:
    """Whether each patch's best match, of all within reach, is at its predicted offset."""
    values = surfaces.values[surfaces.usable]
    if not len(values):
        return Agreement(0.0, 0.0)
    good = values >= np.maximum(0.92 * values.max((1, 2), keepdims=True), 0.2)
    good = good[:, :-2] | good[:, 1:-1] | good[:, 2:]
    good = good[:, :, :-2] | good[:, :, 1:-1] | good[:, :, 2:]

    offsets = np.zeros((len(values), 2)) if predicted is None else predicted[surfaces.usable]
    x, y = (offsets.round().clip(1 - REACH, REACH - 1).astype(int) + REACH - 1).T
    chance = good.mean((1, 2))
    weights = surfaces.variety[surfaces.usable] * _centrality(surfaces.centres[surfaces.usable])
    possible = float((weights * (1 - chance)).sum())
    beyond_chance = float((weights * (good[np.arange(len(good)), y, x] - chance)).sum())
    return Agreement(max(beyond_chance / max(possible, 1), 0.0), possible)


def held_out_agreement(surfaces: Surfaces, current: np.ndarray, tolerance: float) -> Agreement:
    """Cut the grid like a chessboard, fit each colour, and predict the patches of the other.

    Only patches that fill a square take part, so the two colours share no pixel of the frame.
    """
    surfaces = surfaces[_fills_a_square(surfaces.centres)]
    matches = surfaces.matches(pull=0.02)
    predicted = np.zeros_like(surfaces.centres)
    for colour in (0, 1):
        fitted = matches[_colour(matches.centres) == colour]
        if len(fitted.centres) < MIN_MATCHES:
            return Agreement(0.0, 0.0)
        plane = fit_plane(fitted, current, tolerance, perspective=True)
        judged = _colour(surfaces.centres) != colour
        centres = surfaces.centres[judged]
        predicted[judged] = project(current @ np.linalg.inv(plane.homography), centres) - centres
    return agreement(surfaces, predicted)


def advantage(first: Surfaces, second: Surfaces) -> int:
    """1 if the first placement clearly fits better where both apply, −1 if the second, else 0."""
    both = first.seen & second.seen & _fills_a_square(first.centres)
    near = slice(REACH - 1, REACH + 2)
    gain = first.values[both, near, near].max((1, 2)) - second.values[both, near, near].max((1, 2))
    if len(gain) < MIN_MATCHES:
        return 0
    wins, losses = int((gain > 0.25).sum()), int((gain < -0.25).sum())
    if max(wins, losses) >= 3 + 2 * min(wins, losses):
        return 1 if wins > losses else -1
    is_clear = abs(gain.mean()) > 0.01 + 3 * gain.std() / np.sqrt(len(gain))
    return int(np.sign(gain.mean())) if is_clear else 0


def _centrality(centres: np.ndarray) -> np.ndarray:
    """Boards of one family share their outline, holes and headers, so the middle counts most."""
    offsets = centres - centres.mean(0)
    spread = offsets.T @ offsets / len(offsets) + SIDE * np.eye(2)
    weights = np.exp(-np.einsum("na,ab,nb->n", offsets, np.linalg.inv(spread), offsets) / 10)
    return weights / weights.mean()


def _fills_a_square(centres: np.ndarray) -> np.ndarray:
    return (centres % SIDE == (SIDE - 1) / 2).all(1)


def _colour(centres: np.ndarray) -> np.ndarray:
    return (centres // SIDE).sum(1) % 2
