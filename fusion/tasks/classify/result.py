"""What a classification run says of one sample: a class for each of the boxes that it is given."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from fusion.io.annotations import Annotation, read_yolo
from fusion.io.boxes import Boxes
from fusion.io.text import read_text
from fusion.tasks.detect.result import Detection
from registry import UNLABELLED, FusionError


class _Entry(BaseModel):
    box: tuple[float, float, float, float]


class Classification(Detection):
    """`boxes` are those given, in their order. Of a sample's windows, the defective are kept."""

    options = ()


def read_boxes(given: str | Path | np.ndarray) -> Annotation:
    """The parts to classify: an (n, 4) array, a detector's boxes.json, or YOLO's .txt."""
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
