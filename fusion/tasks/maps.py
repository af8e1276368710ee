"""Answers that are real numbers for each pixel: (outputs, rows, columns), NaN where unknown."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fusion.data.view import nearest
from fusion.tasks.drawing import Drawing, Shape
from fusion.tasks.outputs import Strip
from fusion.tasks.result import NewSample, Result, Row, write_png
from registry import UNLABELLED

STEPS = 5
"""How many values a legend shows, and into how many ranges W&B's overlay is cut."""
OPACITY = 0.8


def whole_map(strips: Iterable[Strip]) -> np.ndarray:
    """A dense model's output in one array, with NaN where a camera saw nothing."""
    return np.concatenate([np.where(s.valid, s.logits, np.float32("nan")) for s in strips], 1)


@dataclass(frozen=True)
class MapDrawing(Drawing):
    """Shows a map's first output in viridis, and darkens the pixels that have no value.

    Args:
        low: The value that is drawn darkest.
        high: The value that is drawn brightest.
    """

    low: float = 0
    high: float = 1

    def legend(self) -> dict[str, str]:
        values = np.linspace(self.low, self.high, STEPS)
        (colours,) = _viridis(self._shares(values[None]))
        return {f"{v:.3g}": f"#{c.tobytes().hex()}" for v, c in zip(values, colours, strict=True)}

    def painted(self, picture: np.ndarray, answer: Any, truth: Any, shape: Shape) -> np.ndarray:
        values = nearest(np.where(np.isnan(truth[0]), np.nan, answer[0]), picture.shape[:2])
        colours = _viridis(self._shares(values)) * np.isfinite(values)[..., None]
        return cv2.addWeighted(picture, 1 - OPACITY, colours, OPACITY, 0)

    def wandb_layer(self, answer: Any, shape: Shape, size: Shape) -> tuple[str, dict[str, Any]]:
        values, edges = nearest(answer[0], size), np.linspace(self.low, self.high, STEPS + 1)
        ranges = np.where(np.isnan(values), UNLABELLED, np.digitize(values, edges[1:-1]))
        names = {step: f"{edges[step]:.3g} to {edges[step + 1]:.3g}" for step in range(STEPS)}
        names[UNLABELLED] = "unknown"
        return "masks", {"mask_data": ranges.astype(np.uint8), "class_labels": names}

    def _shares(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num((values - self.low) / (self.high - self.low)).clip(0, 1)


class MapResult(Result):
    """`values` are float32 (outputs, rows, columns), and NaN where a camera saw nothing."""

    files = ("values.npy", "overlay.png")
    options = ("flip",)

    def __init__(self, sample: NewSample, values: np.ndarray, drawing: Drawing) -> None:
        self._sample, self.values, self._drawing = sample, values, drawing

    def summary(self) -> list[Row]:
        """For each output, its mean and range over the pixels that were seen."""
        seen = [plane[np.isfinite(plane)] for plane in self.values]
        measures: dict[str, Any] = {"mean": np.mean, "min": np.min, "max": np.max}
        return [
            {"output": output}
            | {name: float(of(own)) if len(own) else None for name, of in measures.items()}
            for output, own in enumerate(seen)
        ]

    def overlay(self) -> np.ndarray:
        """The values over the sample's picture, as uint8 RGB."""
        shape = self._sample.scene.shape
        return self._drawing.painted(self._sample.picture(), self.values, self.values, shape)

    def write(self, folder: Path) -> None:
        np.save(folder / "values.npy", self.values)
        write_png(folder / "overlay.png", self.overlay())


def _viridis(shares: np.ndarray) -> np.ndarray:
    return cv2.applyColorMap((255 * shares).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1]
