"""One side of a pair as the aligner sees it: the directions of its edges, on any grid.

Two cameras disagree on brightness, colour and even the sign of contrast, but they agree on where
edges lie and which way they run.
"""

from functools import cached_property

import cv2
import numpy as np

from fusion.align.geometry import antialias_sigma, corners, footprint, project, resizing
from fusion.align.picture import display, reduced
from fusion.io.raster import Raster

_READ_WHOLE_UP_TO = 800_000
_MOST_PIXELS = 4_000_000
_SURVEY_PIXELS = 200**2
_CHANNEL_SUM = np.ones((1, 3), np.float32)


class View:
    """All coordinates are the raster's own pixel centres, whatever resolution was read."""

    def __init__(self, raster: Raster) -> None:
        self.shape = raster.shape[:2]
        pixels = self.shape[0] * self.shape[1]
        self._reduction = 1
        if pixels > _READ_WHOLE_UP_TO and raster.pixels() is None:
            wanted = max(2, int(np.ceil(np.sqrt(pixels / _MOST_PIXELS))))
            self._reduction = min(wanted, *self.shape)
        self._pyramid = [display(raster, self._reduction)]

    def picture(self, to_grid: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Antialiased float32 RGB on a grid. Beyond the picture its border is repeated."""
        span = footprint(to_grid, self.shape) / self._reduction
        level = max(int(np.log2(min(span.min() * 1.05, *self._pyramid[0].shape[:2]))), 0)
        while len(self._pyramid) <= level and min(self._pyramid[-1].shape[:2]) > 1:
            self._pyramid.append(reduced(self._pyramid[-1], 2))
        level = min(level, len(self._pyramid) - 1)

        source = self._pyramid[level]
        sigma = antialias_sigma(np.minimum(span / 2**level, 20))
        if sigma.max() > 0.3:
            source = cv2.GaussianBlur(source, (0, 0), sigma[0] + 0.01, sigmaY=sigma[1] + 0.01)
        factor = self._reduction * 2**level
        matrix = to_grid @ resizing(factor, factor)
        warped = cv2.warpPerspective(source, matrix, shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        return warped.astype(np.float32)

    def inside(self, to_grid: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """uint8: 1 at the pixels of a grid that the picture covers."""
        whole = to_grid @ resizing(self.shape[1], self.shape[0])
        one = np.ones((1, 1), np.uint8)
        return cv2.warpPerspective(one, whole, shape[::-1], flags=cv2.INTER_NEAREST)

    def field(
        self, to_grid: np.ndarray, shape: tuple[int, int], blur: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The edge field on a grid, and where the picture covers the grid."""
        inside = self.inside(to_grid, shape)
        return edge_field(self.picture(to_grid, shape), inside, blur), inside

    def fitted(self, pixels: float) -> tuple[np.ndarray, tuple[int, int]]:
        """A grid of about so many pixels over the whole picture: the map to it, and its shape."""
        zoom = np.sqrt(pixels / (self.shape[0] * self.shape[1]))
        rows, columns = (max(round(side * zoom), 8) for side in self.shape)
        return resizing(columns / self.shape[1], rows / self.shape[0]), (rows, columns)

    @cached_property
    def detail(self) -> np.ndarray:
        """(n, 2) points spread over the picture's clear edges. Few or none if it is blank."""
        to_grid, field = self._survey
        strength = cv2.blur(np.abs(field), (5, 5))
        y, x = np.nonzero(strength > max(0.2, 0.4 * strength.max()))
        points = np.column_stack([x, y])[:: len(x) // 3000 + 1]
        return project(np.linalg.inv(to_grid), points)

    @cached_property
    def outline(self) -> np.ndarray:
        """The convex hull of the detail, which is the board where it lies on a plain belt."""
        if len(self.detail) < 3:
            return corners(self.shape)
        return cv2.convexHull(self.detail.astype(np.float32))[:, 0].astype(float)

    @cached_property
    def middle(self) -> np.ndarray:
        return (self.outline.min(0) + self.outline.max(0)) / 2

    @cached_property
    def upright(self) -> np.ndarray:
        """The linear map that lays the two commonest edge directions along the axes.

        On a board they are at right angles, so this undoes both a turn and the skew that unequal
        axes give a turned board.
        """
        field = self._survey[1]
        coherent = cv2.blur(field[..., None].view(np.float32), (3, 3)).view(np.complex64).ravel()
        degrees = np.round(np.degrees(np.angle(coherent)) / 2).astype(int) % 180
        votes = np.bincount(degrees, np.abs(coherent) ** 3, 180)
        gaps = np.abs((np.arange(180)[:, None] - np.arange(180) + 90) % 180 - 90)
        votes = (np.exp(-0.5 * (gaps / 2) ** 2) * votes).sum(1)
        # Diagonal traces are common too, so pairs nearer a right angle are preferred.
        pairs = np.outer(votes, votes) * np.clip((gaps - 35) / 55, 0, 1)
        angles = np.radians(np.unravel_index(pairs.argmax(), pairs.shape))
        normals = np.column_stack([np.cos(angles), np.sin(angles)]) @ self._survey[0][:2, :2]
        return normals / np.linalg.norm(normals, axis=1, keepdims=True)

    @cached_property
    def _survey(self) -> tuple[np.ndarray, np.ndarray]:
        to_grid, shape = self.fitted(_SURVEY_PIXELS)
        return to_grid, self.field(to_grid, shape, blur=0.7)[0]


def edge_field(picture: np.ndarray, inside: np.ndarray, blur: float = 0.0) -> np.ndarray:
    """A complex number per pixel: twice the edge's angle, and a length below 2 for its clarity.

    Doubling the angle forgets which side is brighter. Dividing by the local contrast forgets the
    lighting, down to a floor that keeps noise from looking like edges.
    """
    if blur:
        picture = cv2.GaussianBlur(picture, (0, 0), blur)
    gx, gy = cv2.Sobel(picture, -1, 1, 0), cv2.Sobel(picture, -1, 0, 1)
    xx, yy, xy = (cv2.transform(a * b, _CHANNEL_SUM) for a, b in ((gx, gx), (gy, gy), (gx, gy)))
    energy = xx + yy
    nearby = cv2.blur(energy, (7, 7))

    step = max(int(np.sqrt(energy.size / 1500)), 1)
    sample = nearby[::step, ::step][inside[::step, ::step] > 0]
    if not len(sample):
        return np.zeros(energy.shape, np.complex64)
    quiet = np.partition(sample, len(sample) // 8)[len(sample) // 8]
    mean = sample.mean()
    floor = min(4 * quiet, 0.7 * mean) + 0.05 * mean + 30

    weight = inside / (0.5 * (energy + nearby) + floor)
    field = cv2.merge([(xx - yy) * weight, 2 * xy * weight])
    return cv2.GaussianBlur(field, (3, 3), 0.6).view(np.complex64)[..., 0]
