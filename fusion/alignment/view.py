"""One side of a pair as the aligner sees it: its picture and its edges, on any grid."""

from functools import cached_property

import cv2
import numpy as np

from fusion.alignment.edges import edge_field, straightening
from fusion.alignment.geometry import antialias_sigma, corners, footprint, project, resizing
from fusion.alignment.picture import display, reduced
from fusion.io.raster import Raster

_READ_WHOLE_UP_TO = 800_000
_MOST_PIXELS = 4_000_000
_SURVEY_PIXELS = 200**2
_STRONGEST_STRIPE = 8


class View:
    """All coordinates are the raster's own pixel centres, whatever resolution was read."""

    def __init__(self, raster: Raster) -> None:
        self.shape = raster.shape[:2]
        pixels = self.shape[0] * self.shape[1]
        self._reduction = 1
        if pixels > _READ_WHOLE_UP_TO and raster.pixels() is None:
            wanted = max(2, int(np.ceil(np.sqrt(pixels / _MOST_PIXELS))))
            self._reduction = min(wanted, *self.shape)
        picture = display(raster, self._reduction)
        is_large_photo = pixels > _READ_WHOLE_UP_TO and raster.raw.is_picture
        self._pyramid = [picture if is_large_photo else _without_stripes(picture)]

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
        to_grid, field = self.survey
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
        return straightening(*self.survey)

    @cached_property
    def survey(self) -> tuple[np.ndarray, np.ndarray]:
        """The map to a small grid over the whole picture, and the edge field there."""
        to_grid, shape = self.fitted(_SURVEY_PIXELS)
        return to_grid, self.field(to_grid, shape, blur=0.7)[0]


def _without_stripes(picture: np.ndarray) -> np.ndarray:
    """Remove the faint line that each sensor pixel of a line scanner draws down its column."""
    rows = picture[:: len(picture) // 48 + 1].astype(np.float32)
    stripes = np.median(rows - cv2.blur(rows, (11, 1)), axis=0)
    limit = min(4 * float(np.median(np.abs(stripes))), _STRONGEST_STRIPE)
    return (
        (picture - stripes.clip(-limit, limit).round().astype(np.int16)).clip(0, 255).astype("u1")
    )
