"""Scores of a confusion matrix whose rows are the truth. Leading axes are separate matrices."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from fusion.tasks.task import Scores


class ClassScores(BaseModel):
    """All are null for a class that the truth does not hold."""

    iou: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    pixels: int


class SegmentScores(Scores):
    miou: float
    macro_f1: float
    accuracy: float
    kappa: float | None
    per_class: dict[str, ClassScores]
    undefined_classes: list[str]
    confusion: list[list[int]]
    per_board: dict[str, list[list[int]]]


def class_iou(confusion: np.ndarray) -> np.ndarray:
    hits, truth, predicted = _margins(confusion)
    return _where_present(hits, truth + predicted - hits, truth)


def mean_iou(confusion: np.ndarray) -> np.ndarray:
    return np.nanmean(class_iou(confusion), -1)


def segment_scores(per_board: Mapping[str, np.ndarray], classes: Sequence[str]) -> SegmentScores:
    """Pool the boards' matrices into one, as the PCB-Vision benchmark does."""
    confusion = np.sum(list(per_board.values()), axis=0)
    hits, truth, predicted = _margins(confusion)
    columns = {
        "iou": class_iou(confusion),
        "precision": _where_present(hits, predicted, truth),
        "recall": _where_present(hits, truth, truth),
        "f1": _where_present(2 * hits, truth + predicted, truth),
    }
    accuracy = hits.sum() / truth.sum()
    chance = (truth / truth.sum()) @ (predicted / truth.sum())
    return SegmentScores(
        miou=float(mean_iou(confusion)),
        macro_f1=float(np.nanmean(columns["f1"])),
        accuracy=accuracy,
        kappa=(accuracy - chance) / (1 - chance) if chance < 1 else None,
        per_class={
            name: ClassScores(
                pixels=truth[index],
                **{key: None if math.isnan(v[index]) else v[index] for key, v in columns.items()},
            )
            for index, name in enumerate(classes)
        },
        undefined_classes=[name for name, pixels in zip(classes, truth, strict=True) if not pixels],
        confusion=confusion.tolist(),
        per_board={board: matrix.tolist() for board, matrix in per_board.items()},
    )


def _margins(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(-1), confusion.sum(-2)


def _where_present(top: np.ndarray, bottom: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.where(truth > 0, top / np.maximum(bottom, 1), np.nan)
