"""What an anomaly run says of one board: a heat map, and whether the board is good."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from fusion.inference.board import Board
from fusion.inference.results import Options, Result, Row, write_png
from fusion.io.outputs import write_json
from fusion.runs.record import Record
from fusion.tasks.anomaly.task import CLASSES
from fusion.tasks.task import Strip


class Verdict(Result):
    """The board is defective if its `score`, the highest heat, is above the threshold."""

    files = ("verdict.json", "heat.npy", "overlay.png")

    def __init__(
        self, board: Board, strips: Iterable[Strip], record: Record, options: Options
    ) -> None:
        heat = record.task.decide(strips)
        self.heat = heat.on_pixels(board.scene.shape)
        self.score, self.threshold = float(heat.values.max()), record.task.chosen["threshold"]
        self.verdict = CLASSES[self.score > self.threshold]
        self._board = board

    def summary(self) -> list[Row]:
        return [{"class": self.verdict, "count": 1, "score": round(self.score, 3)}]

    def overlay(self) -> np.ndarray:
        """The heat over the dimmed picture. It is brightest from the threshold up."""
        picture = self._board.picture()
        shares = cv2.resize(self.heat, picture.shape[1::-1]) / max(self.threshold, 1e-6)
        colours = cv2.applyColorMap((255 * shares.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_HOT)
        return cv2.addWeighted(picture, 0.3, cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), 0.8, 0)

    def write(self, folder: Path) -> None:
        facts = {"verdict": self.verdict, "score": self.score, "threshold": self.threshold}
        write_json(folder / "verdict.json", {"format_version": 1, **facts})
        np.save(folder / "heat.npy", self.heat)
        write_png(folder / "overlay.png", self.overlay())
