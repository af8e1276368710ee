"""Pictures of one sample for a report: its inputs, an answer drawn on it, and its errors."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageColor

from fusion.alignment.picture import display
from fusion.data.selection import Selection
from fusion.data.view import nearest
from fusion.io.raster import array_raster
from fusion.tasks.drawing import MaskDrawing
from fusion.tasks.task import Task
from registry import UNLABELLED
from registry.contract import PICTURE_CHANNELS

SIDE = 400
SCENE_PIXELS = 700_000
"""One scene is drawn as large as it is, up to this area, since its labels may be single pixels."""
SPARSE_SHARE = 0.02
ERROR_COLOURS = {"right": "#e8ecf1", "wrong": "#d92b20"}


@dataclass(frozen=True)
class Panel:
    """One captioned picture on a page."""

    title: str
    jpeg: bytes
    score: float | None = None

    @property
    def is_wide(self) -> bool:
        """Whether it needs the page's whole width to be read."""
        width, height = Image.open(io.BytesIO(self.jpeg)).size
        return width > 2.5 * height


@dataclass(frozen=True)
class Canvas:
    """Draws one sample, always at the same size.

    Args:
        selection: The data of a run.
        sample: The sample's name.
    """

    selection: Selection
    sample: str

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the sample's grid."""
        return self.selection.scene(self.sample, []).shape

    @cached_property
    def size(self) -> tuple[int, int]:
        """The rows and columns of each picture."""
        rows, columns = self.shape
        factor = SIDE / max(rows, columns)
        if self.selection.store.is_scene:
            factor = max(factor, min(math.sqrt(SCENE_PIXELS / (rows * columns)), 1))
        return max(round(rows * factor), 1), max(round(columns * factor), 1)

    def input(self, name: str) -> np.ndarray:
        """One modality in true or false colour, and black where a camera saw nothing.

        Args:
            name: Any modality of the store that lies on the sample's grid.
        """
        window = self.selection.scene(self.sample, [name]).read(*(slice(0, n) for n in self.shape))
        values = window.values[name]
        # A photo is thinned less, so that resizing can average it.
        detail = 2 if values.shape[2] <= PICTURE_CHANNELS else 1
        if len(values) > detail * self.size[0]:
            values = nearest(values, (detail * self.size[0], detail * self.size[1]))
        wavelengths = self.selection.store.modalities[name].wavelengths
        picture = in_colour(values, wavelengths, nearest(window.valid, values.shape[:2]))
        method = cv2.INTER_AREA if len(picture) > self.size[0] else cv2.INTER_NEAREST_EXACT
        return cv2.resize(picture, self.size[::-1], interpolation=method)

    def answer(self, task: Task, answer: Any, truth: Any) -> np.ndarray:
        """A prediction, or the truth itself, on the sample in grey.

        Args:
            task: The task, which knows how to draw its answers.
            answer: What to draw.
            truth: The sample's truth, which says where an answer counts.
        """
        if labels_pixels(task) and self.selection.store.is_scene:
            # A prediction is drawn on all the ground, as the scene's classification map.
            is_seen = self.selection.valid(self.sample)
            answer = truth = self._thickened(np.where(is_seen, answer, np.uint8(UNLABELLED)))
        return task.drawing.painted(self._grey, answer, truth, self.shape)

    def errors(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Where a map of classes is right and wrong, in `ERROR_COLOURS`.

        Args:
            predicted: A class for each pixel.
            truth: The true classes.
        """
        kinds = np.where(truth == UNLABELLED, truth, predicted != truth)
        return self.kinds(kinds, [*ERROR_COLOURS.values()])

    def kinds(self, kinds: np.ndarray, colours: Sequence[str]) -> np.ndarray:
        """Each pixel in the colour of its kind. Unlabelled ones show the sample, darkened.

        Args:
            kinds: For each pixel of the grid, a place in `colours` or `UNLABELLED`.
            colours: `#rrggbb` colours.
        """
        kinds = nearest(self._thickened(kinds), self.size)
        table = np.array([ImageColor.getrgb(colour) for colour in colours], np.uint8)
        picture, is_labelled = self._grey // 3, kinds != UNLABELLED
        picture[is_labelled] = table[kinds[is_labelled]]
        return picture

    def _thickened(self, labels: np.ndarray) -> np.ndarray:
        """Scattered labels grow into the unlabelled pixels around them, so that they show."""
        is_labelled = labels != UNLABELLED
        if is_labelled.mean() > SPARSE_SHARE:
            return labels
        side = 2 * math.ceil(max(self.shape) / SIDE) + 1
        grown = cv2.erode(labels.astype(np.uint8), np.ones((side, side), np.uint8))
        return np.where(is_labelled, labels, grown).astype(np.uint8)

    @cached_property
    def _grey(self) -> np.ndarray:
        """Of a photo if one lies on the grid, so that it is the same for every run."""
        store, grid = self.selection.store, self.selection.grid
        is_shared = grid == store.frame and store.aligned(self.sample)
        photos = [name for name, own in store.modalities.items() if is_shared and own.channels == 3]
        grey = cv2.cvtColor(self.input((photos or [grid])[0]), cv2.COLOR_RGB2GRAY)
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def labels_pixels(task: Task) -> bool:
    """Whether a task answers with a class for each pixel, so that a pixel is right or wrong.

    Args:
        task: Any task.
    """
    return isinstance(task.drawing, MaskDrawing)


def in_colour(
    values: np.ndarray, wavelengths: Sequence[float] | None, valid: np.ndarray
) -> np.ndarray:
    """uint8 RGB of (rows, columns, channels) values. Only the valid pixels set the tones.

    Args:
        values: Values of any type and scale.
        wavelengths: Each channel's, in nm. Without them a cube gets false colours.
        valid: (rows, columns). The other pixels are black.
    """
    picture = np.zeros((*valid.shape, 3), np.uint8)
    if valid.any():
        pixels = values[valid][:, None]
        pixels = pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32)
        picture[valid] = display(array_raster(pixels, wavelengths and tuple(wavelengths)))[:, 0]
    return picture


def as_jpeg(picture: np.ndarray) -> bytes:
    """Encode uint8 RGB, with colour at full resolution so that single pixels keep theirs.

    Args:
        picture: (rows, columns, 3).
    """
    content = io.BytesIO()
    Image.fromarray(picture).save(content, "JPEG", quality=85, subsampling=0)
    return content.getvalue()
