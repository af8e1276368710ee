"""Casts to and from float16, at which OpenCV is several times as fast as NumPy."""

import cv2
import numpy as np

_LEAST_VALUES = 64
"""OpenCV takes a tiny array for a scalar."""


def as_float32(values: np.ndarray) -> np.ndarray:
    """A new array."""
    if values.dtype != np.float16 or values.size <= _LEAST_VALUES:
        return values.astype(np.float32)
    return cv2.add(values.reshape(1, -1), 0.0, dtype=cv2.CV_32F).reshape(values.shape)


def cast_into(target: np.ndarray, real: np.ndarray) -> None:
    """`target` is contiguous."""
    if target.dtype == np.float16 and real.size > _LEAST_VALUES:
        cv2.add(real.reshape(1, -1), 0.0, target.reshape(1, -1), dtype=cv2.CV_16F)
    else:
        np.copyto(target, real, casting="unsafe")
