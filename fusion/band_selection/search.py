"""Search for the few columns with which a Gaussian classifier does best on held-out pixels.

Given some columns, a class's density of one more is a regression on them. So one pass scores
every candidate at once, and the search can afford to revisit each choice.
"""

from collections.abc import Sequence

import numpy as np

POOLING = 0.1
"""The share of each class's covariance that is the classes' common one."""
PRIOR_PIXELS = 10
"""A class's own covariance counts for half when it has this many pixels."""
NOISE = 3e-4
"""Added to each standardised column's variance, so that no choice rests on a faint difference."""
PASSES = 3


class Half:
    """A Gaussian for each class, fitted to some pixels and judged on the others."""

    def __init__(self, values: np.ndarray, labels: np.ndarray, is_held: np.ndarray) -> None:
        classes, sizes = np.unique(labels[~is_held], return_counts=True)
        members = [values[~is_held & (labels == class_)] for class_ in classes]
        own = np.array([np.atleast_2d(np.cov(pixels.T, bias=True)) for pixels in members])
        trust = ((1 - POOLING) * sizes / (sizes + PRIOR_PIXELS))[:, None, None]
        common = np.average(own, 0, sizes)
        self.covariances = trust * own + (1 - trust) * common + NOISE * np.eye(values.shape[1])
        self.means = np.array([pixels.mean(0) for pixels in members])
        self.priors = np.log(sizes)

        is_judged = is_held & np.isin(labels, classes)
        self.values, self.truth = values[is_judged], classes.searchsorted(labels[is_judged])

    def hits(self, chosen: list[int]) -> np.ndarray:
        """For each column, the summed chance of the true class when it joins the chosen ones."""
        logits = np.empty((len(self.means), *self.values.shape), np.float32)
        for own, mean, covariance, prior in zip(
            logits, self.means, self.covariances, self.priors, strict=True
        ):
            factor = np.linalg.cholesky(covariance[np.ix_(chosen, chosen)])
            whitened = np.linalg.solve(factor, (self.values[:, chosen] - mean[chosen]).T)
            slopes = np.linalg.solve(factor, covariance[chosen])
            variances = np.maximum(covariance.diagonal() - np.square(slopes).sum(0), NOISE)
            known = prior - np.log(factor.diagonal()).sum() - np.square(whitened).sum(0) / 2

            np.subtract(self.values, mean.astype(np.float32), out=own)
            own -= whitened.T.astype(np.float32) @ slopes.astype(np.float32)
            own *= own
            own *= np.float32(-0.5 / variances)
            own += np.float32(known[:, None])
            own -= np.float32(np.log(variances) / 2)
        logits -= logits.max(0)
        odds = np.exp(logits.clip(-30, out=logits), out=logits)
        return (odds[self.truth, np.arange(len(self.truth))] / odds.sum(0)).sum(0)


class Search:
    """Forward selection, after which each choice is swapped for a better one while there is one.

    Args:
        values: (pixels, candidates).
        labels: Each pixel's class.
        halves: A mask that splits the pixels in two, each half judging what the other fits.
    """

    def __init__(self, values: np.ndarray, labels: np.ndarray, halves: np.ndarray) -> None:
        deviations = values.std(0)
        values = (values - values.mean(0)) / np.where(deviations > 0, deviations, 1)
        self.halves = [Half(values.astype(np.float32), labels, held) for held in (halves, ~halves)]

    def best(self, count: int, start: Sequence[int] = ()) -> list[int]:
        """The numbers of `count` columns, in rising order. The search sets out from `start`."""
        chosen = list(start)
        while len(chosen) < count:
            chosen.append(self._next(chosen))
        unchanged = 1
        for _ in range(PASSES * count):
            if unchanged >= count:
                break
            oldest, *chosen = chosen
            chosen.append(self._next(chosen))
            unchanged = unchanged + 1 if chosen[-1] == oldest else 1
        return sorted(chosen)

    def _next(self, chosen: list[int]) -> int:
        hits = self.halves[0].hits(chosen) + self.halves[1].hits(chosen)
        hits[chosen] = -np.inf
        return int(hits.argmax())
