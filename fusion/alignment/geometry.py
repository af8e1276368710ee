"""Homographies between pixel grids. Points are (x, y), and pixel centres are whole numbers."""

import cv2
import numpy as np


def project(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map (n, 2) points."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


def resizing(x: float, y: float) -> np.ndarray:
    """The map of a resize by these factors, which keeps the picture's edges in place."""
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], dtype=float)


def rotation(degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def corners(shape: tuple[int, ...]) -> np.ndarray:
    """The outer corners of a picture, clockwise from the top left."""
    rows, columns = shape[:2]
    return np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]]) - 0.5


def centre(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([shape[1] - 1, shape[0] - 1]) / 2


def jacobian(homography: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The 2 × 2 linear map that a homography amounts to near a point."""
    depth = homography[2, :2] @ point + homography[2, 2]
    mapped = project(homography, point[None])[0]
    return (homography[:2, :2] - np.outer(mapped, homography[2, :2])) / depth


def inverse(homography: np.ndarray, moving_shape: tuple[int, ...]) -> np.ndarray:
    """The way back, signed so that the moving picture lies at positive depth."""
    return np.linalg.inv(homography) * np.sign(homography[2] @ [*centre(moving_shape), 1])


def footprint(homography: np.ndarray, source_shape: tuple[int, ...]) -> np.ndarray:
    """How many source pixels one target pixel spans, along the source's x and y."""
    return np.linalg.norm(np.linalg.inv(jacobian(homography, centre(source_shape))), axis=1)


def antialias_sigma(span: np.ndarray) -> np.ndarray:
    """The Gaussian to apply before sampling once every `span` pixels."""
    return 0.4 * np.sqrt(np.maximum(span, 1) ** 2 - 1)


def affine(linear: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The map with this 2 × 2 linear part that takes the point `source` to `target`."""
    matrix = np.eye(3)
    matrix[:2, :2] = linear
    matrix[:2, 2] = target - linear @ source
    return matrix


def flattened(homography: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The affine map that agrees with a homography around a point."""
    return affine(jacobian(homography, point), point, project(homography, point[None])[0])


def area(polygon: np.ndarray) -> float:
    return cv2.contourArea(polygon.astype(np.float32)) if len(polygon) > 2 else 0.0


def distance(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> float:
    """The farthest that two homographies put any of the points apart."""
    return float(np.linalg.norm(project(first, points) - project(second, points), axis=1).max())


def edge_to_edge(moving_shape: tuple[int, ...], frame_shape: tuple[int, ...]) -> np.ndarray:
    """The homography of two pictures that cover the same ground."""
    return resizing(frame_shape[1] / moving_shape[1], frame_shape[0] / moving_shape[0])
