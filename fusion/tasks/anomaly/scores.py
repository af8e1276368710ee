"""Scores of a heat map: verdicts on windows with and without defects, and on whole samples."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import BaseModel

from fusion.tasks.anomaly.heat import CLASSES
from fusion.tasks.decisions import best_threshold
from fusion.tasks.scores import Figures, Scores

ALARM_RATE = 0.01
HEADROOM = 0.1


class Verdicts(BaseModel):
    """The highest heat in each of a sample's windows, and on the whole sample."""

    good: list[float]
    defective: list[float]
    highest: float
    thresholds: dict[str, float]

    def confusion(self) -> list[list[int]]:
        limit = self.thresholds["window_threshold"]
        alarms = [
            (len(own), sum(heat > limit for heat in own)) for own in (self.good, self.defective)
        ]
        return [[count - raised, raised] for count, raised in alarms]


class AnomalyScores(Scores):
    """`false_alarms` is the share of samples that would be called defective for a good window."""

    overall: ClassVar = {
        "f1": "window F1",
        "precision": "window precision",
        "recall": "window recall",
        "auroc": "window AUROC",
        "boards_caught": "share caught",
        "false_alarms": "false alarms",
    }
    lower_is_better = ("false_alarms",)
    brief = ("f1", "false_alarms")

    f1: float
    precision: float | None
    recall: float | None
    auroc: float | None
    boards_caught: float | None
    false_alarms: float
    confusion: list[list[int]]
    per_board: dict[str, Verdicts]

    def class_figures(self) -> dict[str, Figures]:
        rows = enumerate(zip(CLASSES, self.confusion, strict=True))
        return {
            "recall": {name: row[i] / sum(row) if any(row) else None for i, (name, row) in rows}
        }

    def choices(self) -> dict[str, float]:
        return thresholds([*self.per_board.values()])


def thresholds(samples: Sequence[Verdicts]) -> dict[str, float]:
    """Those with the best F1 or, where no sample has a defect, one above nearly every sample.

    A sample's good windows stand in for a good sample.
    """
    good = [max(own.good) for own in samples if own.good]
    if not (defective := [own.highest for own in samples if own.defective]):
        usual = float(np.quantile(good, 1 - ALARM_RATE, method="higher"))
        return dict.fromkeys(("threshold", "window_threshold"), usual + HEADROOM * abs(usual))
    return {
        "threshold": best_threshold(*_labelled(good, defective)),
        "window_threshold": best_threshold(*flattened(samples)),
    }


def flattened(samples: Sequence[Verdicts]) -> tuple[np.ndarray, np.ndarray]:
    """The heat of every window, and whether it is defective."""
    good = [heat for sample in samples for heat in sample.good]
    return _labelled(good, [heat for sample in samples for heat in sample.defective])


def _labelled(good: list[float], defective: list[float]) -> tuple[np.ndarray, np.ndarray]:
    return np.array(good + defective), np.repeat([False, True], [len(good), len(defective)])
