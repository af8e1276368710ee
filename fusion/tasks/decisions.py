"""From (k, rows, columns) logits to classes. In NumPy, so that an export runs without PyTorch."""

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
