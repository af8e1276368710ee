"""What a detection run says of one board: its boxes, and the files that hold them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fusion.inference.board import Board
from fusion.inference.results import Options, Result, Row, write_png
from fusion.inference.run import Record
from fusion.io.outputs import write_json
from fusion.tasks.detect import Detect
from fusion.tasks.painting import outlined
from fusion.tasks.task import Strip


class Detection(Result):
    """`boxes` are those that reach the threshold, the surest first, in the grid's pixels."""

    files = ("boxes.json", "overlay.png")
    options = ("threshold",)

    def __init__(
        self, board: Board, strips: Iterable[Strip], record: Record, options: Options
    ) -> None:
        task = record.task
        assert isinstance(task, Detect)
        self.classes = record.classes
        self.boxes = task.confident(task.decide(strips), options.threshold)
        self._board = board

    def as_json(self) -> list[dict[str, Any]]:
        boxes = self.boxes
        columns = boxes.corners.round(2), boxes.labels, np.asarray(boxes.scores)
        return [
            {"box": corners, "label": self.classes[label], "score": score}
            for corners, label, score in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def summary(self) -> list[Row]:
        counts = self.boxes.counts(len(self.classes)).tolist()
        return [{"class": name, "count": n} for name, n in zip(self.classes, counts, strict=True)]

    def overlay(self) -> np.ndarray:
        picture = self._board.picture()
        return outlined(picture, self.boxes.scaled(self._board.scene.shape, picture.shape[:2]))

    def write(self, folder: Path) -> None:
        write_json(folder / "boxes.json", self.as_json())
        write_png(folder / "overlay.png", self.overlay())
