"""What an anomaly run says of one sample: a heat map, and whether it is good."""

from pathlib import Path

import cv2
import numpy as np

from fusion.io.outputs import write_json
from fusion.tasks.anomaly.heat import CLASSES, Heat
from fusion.tasks.result import NewSample, Result, Row, write_png


class Verdict(Result):
    """The sample is defective if its `score`, the highest heat, is above the threshold."""

    files = ("verdict.json", "heat.npy", "overlay.png")

    def __init__(self, sample: NewSample, heat: Heat, threshold: float) -> None:
        self.heat = heat.on_pixels(sample.scene.shape)
        self.score, self.threshold = float(heat.values.max()), threshold
        self.verdict = CLASSES[self.score > self.threshold]
        self._sample = sample

    def summary(self) -> list[Row]:
        return [{"class": self.verdict, "count": 1, "score": round(self.score, 3)}]

    def overlay(self) -> np.ndarray:
        """The heat over the dimmed picture. It is brightest from the threshold up."""
        picture = self._sample.picture()
        shares = cv2.resize(self.heat, picture.shape[1::-1]) / max(self.threshold, 1e-6)
        colours = cv2.applyColorMap((255 * shares.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_HOT)
        return cv2.addWeighted(picture, 0.3, cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), 0.8, 0)

    def write(self, folder: Path) -> None:
        facts = {"verdict": self.verdict, "score": self.score, "threshold": self.threshold}
        write_json(folder / "verdict.json", {"format_version": 1, **facts})
        np.save(folder / "heat.npy", self.heat)
        write_png(folder / "overlay.png", self.overlay())
