"""Scores of a confusion matrix whose rows are the truth. Leading axes are separate matrices."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_confusion_matrix

from fusion.io.boxes import Boxes
from fusion.tasks.metrics import SampleMetric
from fusion.tasks.scores import ConfusionScores
from registry import UNLABELLED, FusionError


class ConfusionMetric(SampleMetric):
    """Scores class numbers, of pixels or of boxes, from one matrix for all samples.

    Args:
        classes: The names of the classes.
        scores_type: What is reported.
        items: What the matrix counts, in the plural.
    """

    def __init__(
        self, classes: Sequence[str], scores_type: type[ConfusionScores], items: str
    ) -> None:
        super().__init__()
        self.classes, self.scores_type, self.items = classes, scores_type, items

    def tensors(self, predicted: Any, truth: Any) -> tuple[Tensor, Tensor] | None:
        if isinstance(truth, Boxes):
            predicted, truth = predicted.labels, truth.labels
        counted = (truth != UNLABELLED) & (predicted != UNLABELLED)
        if not counted.any():
            return None
        return torch.from_numpy(predicted[counted]).long(), torch.from_numpy(truth[counted]).long()

    def summarise(self, predicted: Any, truth: Any) -> Any:
        return self.matrix(self.tensors(predicted, truth))

    def matrix(self, pair: tuple[Tensor, Tensor] | None) -> list[list[int]]:
        """The counts of predicted and true class numbers."""
        count = len(self.classes)
        if pair is None:
            return [[0] * count] * count
        return multiclass_confusion_matrix(*pair, count, validate_args=False).tolist()

    def score(self, summaries: Mapping[str, Any]) -> ConfusionScores:
        confusion = np.sum([*summaries.values()], axis=0)
        if not confusion.any():
            raise FusionError(f"{', '.join(summaries)}: no labelled {self.items} to score.")
        columns, totals = class_scores(confusion), confusion.sum(1).tolist()
        per_class = {
            name: {key: _or_none(own[index]) for key, own in columns.items()}
            | {self.items: totals[index]}
            for index, name in enumerate(self.classes)
        }
        overall = overall_scores(confusion)
        return self.scores_type.model_validate(
            {name: _or_none(overall[name]) for name in self.scores_type.overall}
            | {
                "per_class": per_class,
                "undefined_classes": [
                    name for name in per_class if not per_class[name][self.items]
                ],
                "confusion": confusion.tolist(),
                "per_board": summaries,
            }
        )

    def resampled(self, name: str, summaries: Sequence[Any], counts: np.ndarray) -> np.ndarray:
        return overall_scores(np.tensordot(counts, np.array(summaries, float), 1))[name]


def class_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Each class's IoU, precision, recall and F1. They are NaN for a class that the truth lacks."""
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    truth, predicted = confusion.sum(-1), confusion.sum(-2)
    totals = {
        "iou": truth + predicted - hits,
        "precision": predicted,
        "recall": truth,
        "f1": (truth + predicted) / 2,
    }
    return {
        name: np.where(truth > 0, hits / np.maximum(total, 0.5), np.nan)
        for name, total in totals.items()
    }


def overall_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Means leave out the classes that the truth lacks. Kappa is NaN if chance is always right."""
    by_class, total = class_scores(confusion), confusion.sum((-2, -1), float)
    with np.errstate(invalid="ignore"):
        accuracy = np.trace(confusion, axis1=-2, axis2=-1) / total
        chance = (confusion.sum(-1, float) * confusion.sum(-2, float)).sum(-1) / total**2
        return {
            "miou": np.nanmean(by_class["iou"], -1),
            "macro_f1": np.nanmean(by_class["f1"], -1),
            "accuracy": accuracy,
            "average_accuracy": np.nanmean(by_class["recall"], -1),
            "kappa": (accuracy - chance) / (1 - chance),
        }


def _or_none(value: Any) -> float | None:
    return None if math.isnan(value) else float(value)
