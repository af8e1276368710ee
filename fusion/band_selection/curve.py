"""What a per-pixel support vector machine scores with each choice of bands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from fusion.band_selection.pixels import Pixels
from fusion.reporting.statistics import MIN_SEEDS, estimate
from fusion.tasks.confusion import overall_scores

PENALTY = 100
Method = Literal["chosen", "evenly spaced", "whole cube"]


class Point(BaseModel):
    """The scores of one choice of bands.

    Attributes:
        method: How the bands were picked.
        bands: Their numbers, or those of the filters' middle bands.
        with_others: Whether the classifier also had the store's other modalities.
        accuracy: The share of the scored pixels that are right.
        average_accuracy: The mean of the classes' recalls.
        miou: The mean of the classes' IoU.
        gain_interval: For chosen bands, the 95% interval of their accuracy less that of evenly
            spaced ones. None with under 8 samples or regions.
    """

    method: Method
    bands: list[int]
    with_others: bool
    accuracy: float
    average_accuracy: float
    miou: float
    gain_interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Trial:
    """One classifier to fit. `mixing` is (the cube's bands, its inputs from the cube)."""

    method: Method
    bands: list[int]
    mixing: np.ndarray
    cube: str
    others: Sequence[str]

    def predicted(self, train: Pixels, scored: Pixels) -> np.ndarray:
        model = make_pipeline(StandardScaler(), SVC(C=PENALTY))
        return model.fit(self._table(train), train.labels).predict(self._table(scored))

    def _table(self, pixels: Pixels) -> np.ndarray:
        bands = pixels.values[self.cube] @ self.mixing
        return np.hstack([bands, *(pixels.values[name] for name in self.others)])


def points_of(
    trials: Sequence[Trial], predictions: Sequence[np.ndarray], scored: Pixels
) -> list[Point]:
    """Score each trial, and set chosen bands against as many evenly spaced ones.

    Args:
        trials: What was fitted.
        predictions: Each trial's classes for the scored pixels.
        scored: Those pixels.
    """
    evenly = {
        (len(trial.bands), trial.others): predicted
        for trial, predicted in zip(trials, predictions, strict=True)
        if trial.method == "evenly spaced"
    }
    points = []
    for trial, predicted in zip(trials, predictions, strict=True):
        confusion = np.zeros((int(max(scored.labels.max(), predicted.max())) + 1,) * 2)
        np.add.at(confusion, (scored.labels, predicted), 1)
        scores = overall_scores(confusion)
        point = Point(
            method=trial.method,
            bands=trial.bands,
            with_others=bool(trial.others),
            accuracy=float(scores["accuracy"]),
            average_accuracy=float(scores["average_accuracy"]),
            miou=float(scores["miou"]),
        )
        if trial.method == "chosen":
            baseline = evenly[len(trial.bands), trial.others]
            point.gain_interval = _interval(predicted, baseline, scored)
        points.append(point)
    return points


def _interval(ours: np.ndarray, theirs: np.ndarray, scored: Pixels) -> tuple[float, float] | None:
    names, group_of = np.unique(scored.groups, return_inverse=True)
    gains = np.bincount(group_of, (ours == scored.labels) * 1.0 - (theirs == scored.labels))
    sizes = np.bincount(group_of)

    def differences(counts: np.ndarray) -> np.ndarray:
        # The classifier has no seed, so each of a study's seeds would give the same.
        return np.tile(counts @ gains / (counts @ sizes), (MIN_SEEDS, 1))

    return estimate(differences, names.tolist()).interval
