"""Scores of a confusion matrix whose rows are the truth. Leading axes are separate matrices."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from fusion.tasks.task import Scores
from registry import FusionError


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


class PartScores(BaseModel):
    """All are null for a class that the truth does not hold."""

    precision: float | None
    recall: float | None
    f1: float | None
    parts: int


class ClassifyScores(Scores):
    accuracy: float
    macro_f1: float
    kappa: float | None
    per_class: dict[str, PartScores]
    undefined_classes: list[str]
    confusion: list[list[int]]
    per_board: dict[str, list[list[int]]]


def confusion_matrix(predicted: np.ndarray, truth: np.ndarray, classes: int) -> np.ndarray:
    import torch
    from torchmetrics.functional.classification import multiclass_confusion_matrix

    if not len(truth):
        return np.zeros((classes, classes), np.int64)
    pair = [torch.from_numpy(labels) for labels in (predicted, truth)]
    return multiclass_confusion_matrix(pair[0], pair[1], classes, validate_args=False).numpy()


def macro_f1(confusion: np.ndarray) -> np.ndarray:
    hits, truth, predicted = _margins(confusion)
    return np.nanmean(_where_present(2 * hits, truth + predicted, truth), -1)


def class_iou(confusion: np.ndarray) -> np.ndarray:
    hits, truth, predicted = _margins(confusion)
    return _where_present(hits, truth + predicted - hits, truth)


def mean_iou(confusion: np.ndarray) -> np.ndarray:
    return np.nanmean(class_iou(confusion), -1)


def resampled(
    score: Callable[[np.ndarray], np.ndarray], matrices: Sequence[object], counts: np.ndarray
) -> np.ndarray:
    """The score for each row of `counts`, which says how often each board's matrix counts."""
    with warnings.catch_warnings(action="ignore"):  # A resample without labels is NaN.
        return score(np.tensordot(counts, np.array(matrices, float), 1))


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
        macro_f1=float(macro_f1(confusion)),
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


def classify_scores(per_board: Mapping[str, np.ndarray], classes: Sequence[str]) -> ClassifyScores:
    """The same arithmetic, with parts in place of pixels."""
    if not any(matrix.any() for matrix in per_board.values()):
        raise FusionError(f"The boards {', '.join(per_board)} have no part of these classes.")
    scores = segment_scores(per_board, classes).model_dump()
    for own in scores["per_class"].values():
        own["parts"] = own["pixels"]
    return ClassifyScores(**scores)


def _margins(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(-1), confusion.sum(-2)


def _where_present(top: np.ndarray, bottom: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.where(truth > 0, top / np.maximum(bottom, 1), np.nan)
