"""The scores of segmentation, as metrics.json holds them."""

from typing import ClassVar

from pydantic import BaseModel

from fusion.tasks.scores import ConfusionScores


class ClassScores(BaseModel):
    """All are null for a class that the truth does not hold."""

    iou: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    pixels: int


class SegmentScores(ConfusionScores):
    """From one matrix of all samples' pixels, as in the PCB-Vision benchmark."""

    overall: ClassVar = {
        "miou": "mIoU",
        "macro_f1": "macro F1",
        "accuracy": "accuracy",
        "average_accuracy": "average accuracy",
        "kappa": "kappa",
    }
    by_class = ("iou", "precision", "recall", "f1")
    brief = ("miou", "accuracy")

    miou: float
    per_class: dict[str, ClassScores]
