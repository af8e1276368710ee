"""The scores of classification, as metrics.json holds them."""

from typing import ClassVar

from pydantic import BaseModel

from fusion.tasks.scores import ConfusionScores


class PartScores(BaseModel):
    """All are null for a class that the truth does not hold."""

    precision: float | None
    recall: float | None
    f1: float | None
    parts: int


class ClassifyScores(ConfusionScores):
    """From one matrix of all samples' parts."""

    overall: ClassVar = {
        "macro_f1": "macro F1",
        "accuracy": "accuracy",
        "average_accuracy": "average accuracy",
        "kappa": "kappa",
    }
    by_class = ("f1", "precision", "recall")
    brief = ("accuracy", "macro_f1")

    per_class: dict[str, PartScores]
