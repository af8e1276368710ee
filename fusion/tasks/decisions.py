"""From logits to classes and thresholds. In NumPy, so that an export runs without PyTorch."""

import numpy as np

from registry import UNLABELLED


def most_likely(logits: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """uint8 class indices, the first of equals, with no class where a camera saw nothing."""
    # Plane by plane is many times faster than `argmax` along the first axis.
    labels, best = np.zeros(valid.shape, np.uint8), logits[0].copy()
    for label, plane in enumerate(logits[1:], 1):
        np.maximum(labels, (plane > best).view(np.uint8) * np.uint8(label), out=labels)
        np.maximum(best, plane, out=best)
    labels[~valid] = UNLABELLED
    return labels


def softmax(logits: np.ndarray, axis: int = 0) -> np.ndarray:
    shares = logits - logits.max(axis, keepdims=True)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis, keepdims=True)
    return shares


def best_threshold(
    scores: np.ndarray, is_positive: np.ndarray, missed: int = 0, macro: bool = False
) -> float:
    """The threshold with the best F1, midway between the last score that it takes and the next.

    Args:
        scores: (n,) with at least one. A higher score speaks for the positive class.
        is_positive: (n,) the truth.
        missed: Further positives, which have no score and are never found.
        macro: Go by the mean of both classes' F1, instead of the positive one's.
    """
    levels, ranks = np.unique(-scores, return_inverse=True)
    hits, taken = np.bincount(ranks, is_positive).cumsum(), np.bincount(ranks).cumsum()
    errors = taken - 2 * hits + hits[-1] + missed
    f1 = hits / np.maximum(2 * hits + errors, 1)
    if macro:
        passed = len(scores) + missed - hits - errors
        f1 += passed / np.maximum(2 * passed + errors, 1)
    best = int(f1.argmax())
    if best == len(levels) - 1:
        return float(np.nextafter(-levels[best], -np.inf))
    return -(float(levels[best]) + float(levels[best + 1])) / 2
