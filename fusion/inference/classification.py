"""What a classification run says of one board: a class for each of the boxes that it is given."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from fusion.data.parts import sliding_windows
from fusion.inference.board import Board
from fusion.inference.detection import Detection
from fusion.inference.engine import Engine
from fusion.inference.results import Options
from fusion.io.annotations import Annotation, read_yolo
from fusion.io.boxes import Boxes
from fusion.io.text import read_text
from fusion.runs.record import Record
from fusion.tasks.classify.task import Classify
from registry import UNLABELLED, FusionError


class _Entry(BaseModel):
    box: tuple[float, float, float, float]


class Classification(Detection):
    """`boxes` are those given, in their order. Of a board's windows, the defective are kept."""

    options = ()
    placement = None

    def __init__(self, board: Board, boxes: Boxes, classes: tuple[str, ...]) -> None:
        self._board, self.boxes, self.classes = board, boxes, classes

    @classmethod
    def of(cls, board: Board, engine: Engine, record: Record, options: Options) -> "Classification":
        task, shape, window = record.task, board.scene.shape, record.recipe.data.parts.window
        assert isinstance(task, Classify)
        if board.boxes is not None:
            found = task.named(engine, board.view, _read_boxes(board.boxes).on(shape))
        elif window:
            found = task.named(engine, board.view, sliding_windows(shape, window))
            found = found[found.labels == 1].clipped(shape)
        else:
            found = task.named(engine, board.view, Boxes.from_rows([0, 0, *shape[::-1], 0]))
        return cls(board, found, record.classes)


def _read_boxes(given: str | Path | np.ndarray) -> Annotation:
    if isinstance(given, np.ndarray):
        if given.shape[1:] != (4,):
            raise FusionError(f"The boxes are {given.shape}. Give (n, 4): x1, y1, x2, y2.")
        return Annotation("The array", Boxes(given.astype(float), np.zeros(len(given), int)))
    path = Path(given)
    if path.suffix.lower() == ".txt":
        return read_yolo(path, UNLABELLED)
    try:
        entries = TypeAdapter(list[_Entry]).validate_json(read_text(path))
    except ValidationError:
        raise FusionError(
            f'{path} is not a list of {{"box": [x1, y1, x2, y2]}}, as a detector\'s boxes.json is. '
            "Give such a file, or YOLO's .txt."
        ) from None
    return Annotation(str(path), Boxes.from_rows([[*entry.box, 0] for entry in entries]))
