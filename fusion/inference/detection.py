"""What a detection run says of one board: its boxes, and the files that hold them."""

from collections.abc import Iterable
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fusion.inference.board import Board
from fusion.inference.placement import COLOURS, Finding, check_placement, drawn, read_parts
from fusion.inference.results import Options, Result, Row, write_png, write_table
from fusion.io.outputs import write_json
from fusion.runs.record import Record
from fusion.tasks.detect.task import Detect
from fusion.tasks.task import Strip
from fusion.tasks.visualisation import outlined


class Detection(Result):
    """`boxes` are those that reach the threshold, the surest first, in the grid's pixels.

    `placement` has a finding for each expected part and each unexpected one, if parts were listed.
    """

    files = ("boxes.json", "overlay.png", "placement.csv", "placement.png")
    options: ClassVar[tuple[str, ...]] = ("threshold", "expected")

    def __init__(
        self, board: Board, strips: Iterable[Strip], record: Record, options: Options
    ) -> None:
        task = record.task
        assert isinstance(task, Detect)
        self.classes = record.classes
        path, shape = options.expected, board.scene.shape
        parts = None if path is None else read_parts(Path(path), self.classes, shape)
        self.boxes = task.confident(task.decide(strips), options.threshold)
        self.placement = None if parts is None else check_placement(parts, self.boxes, self.classes)
        self._board = board

    def as_json(self) -> list[dict[str, Any]]:
        boxes = self.boxes
        columns = boxes.corners.round(2), boxes.labels, np.asarray(boxes.scores)
        return [
            {"box": corners, "label": self.classes[label], "score": score}
            for corners, label, score in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def summary(self) -> list[Row]:
        counts = [*zip(self.classes, self.boxes.counts(len(self.classes)).tolist(), strict=True)]
        if self.placement is not None:
            statuses = [finding.status for finding in self.placement]
            counts += [(f"({status})", statuses.count(status)) for status in COLOURS]
        return [{"class": name, "count": count} for name, count in counts]

    def overlay(self) -> np.ndarray:
        picture = self._board.picture()
        return outlined(picture, self.boxes.scaled(self._board.scene.shape, picture.shape[:2]))

    def write(self, folder: Path) -> None:
        write_json(folder / "boxes.json", self.as_json())
        write_png(folder / "overlay.png", self.overlay())
        if self.placement is not None:
            columns = [field.name for field in fields(Finding)]
            write_table(folder / "placement.csv", columns, map(astuple, self.placement))
            picture = drawn(self._board.picture(), self.placement, self._board.scene.shape)
            write_png(folder / "placement.png", picture)
