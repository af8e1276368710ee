"""Judge a fit by how unlikely it is that so many patches would agree with it by chance."""

from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from fusion.alignment.patches import REACH, SIDE, Surfaces
from fusion.alignment.plane import MIN_MATCHES

_TILTS = np.linspace(0, 8, 33)[:, None]


@dataclass(frozen=True)
class Evidence:
    """For each patch: whether it `agrees` with a fit, and the `chance` that it would with any.

    `weights` discount the patches that many pictures would match.
    """

    centres: np.ndarray
    agrees: np.ndarray
    chance: np.ndarray
    weights: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Evidence":
        return Evidence(*(values[chosen] for values in astuple(self)))

    @property
    def patches(self) -> float:
        """How many patches could speak for the fit."""
        return float(self.weights @ (1 - self.chance))

    @property
    def share(self) -> float:
        """The share of the patches that agree, beyond the share that chance gives."""
        return max(float(self.weights @ (self.agrees - self.chance)) / max(self.patches, 1), 0.0)

    @property
    def middle(self) -> "Evidence":
        """The third of the patches that lie farthest from the rim."""
        if not len(self.centres):
            return self
        centrality = _centrality(self.centres)
        return self[centrality >= np.percentile(centrality, 65)]

    @cached_property
    def significance(self) -> float:
        """Chance gives as much agreement at most once in ten to this power (Chernoff's bound)."""
        own = self[fills_a_square(self.centres)]
        expected = np.log1p(own.chance * np.expm1(_TILTS * own.weights)).sum(1)
        return float((_TILTS[:, 0] * (own.weights @ own.agrees) - expected).max() / np.log(10))


def evidence_of(surfaces: Surfaces, predicted: np.ndarray | None = None) -> Evidence:
    """Whether each patch's best match, of all within reach, is at its predicted offset."""
    values, centres = surfaces.values[surfaces.usable], surfaces.centres[surfaces.usable]
    if not len(values):
        return Evidence(centres, *np.zeros((3, 0)))
    good = values >= np.maximum(0.92 * values.max((1, 2), keepdims=True), 0.2)
    good = good[:, :-2] | good[:, 1:-1] | good[:, 2:]
    good = good[:, :, :-2] | good[:, :, 1:-1] | good[:, :, 2:]

    offsets = np.zeros((len(values), 2)) if predicted is None else predicted[surfaces.usable]
    x, y = (offsets.round().clip(1 - REACH, REACH - 1).astype(int) + REACH - 1).T
    weights = surfaces.variety[surfaces.usable] * _centrality(centres)
    return Evidence(centres, good[np.arange(len(good)), y, x], good.mean((1, 2)), weights)


def advantage(first: Surfaces, second: Surfaces) -> int:
    """1 if the first placement clearly fits better where both apply, −1 if the second, else 0."""
    both = first.seen & second.seen & fills_a_square(first.centres)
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


def fills_a_square(centres: np.ndarray) -> np.ndarray:
    """The patches that tile the grid, and so share no pixel."""
    return (centres % SIDE == (SIDE - 1) / 2).all(1)


def colour_of(centres: np.ndarray) -> np.ndarray:
    return (centres // SIDE).sum(1) % 2 == 0
