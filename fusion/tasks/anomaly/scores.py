"""Scores of a heat map: verdicts on windows with and without defects, and on whole boards."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from fusion.io.boxes import Boxes
from fusion.tasks.task import Scores

WINDOW = 128
"""The side of a window, in pixels."""
MARGIN = 16
"""A defect's heat spreads this far, so a window that comes nearer to one is not called good."""
ALARM_RATE = 0.01
HEADROOM = 0.1


class Verdicts(BaseModel):
    """The highest heat in each of a board's windows, and on the whole board."""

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
    """`false_alarms` is the share of boards that would be called defective for a good window."""

    f1: float
    precision: float | None
    recall: float | None
    auroc: float | None
    boards_caught: float | None
    false_alarms: float
    confusion: list[list[int]]
    per_board: dict[str, Verdicts]


def windows(heat: np.ndarray, cell: int, truth: Boxes, chosen: Mapping[str, float]) -> Verdicts:
    """A window is defective if it holds a defect's centre. One merely near it is left out."""
    side = max(WINDOW // cell, 1)
    tops, lefts = (np.arange(0, length, side) for length in heat.shape)
    highest = np.maximum.reduceat(np.maximum.reduceat(heat, tops, 0), lefts, 1).astype(float)

    is_defective = np.zeros(highest.shape, bool)
    columns, rows = (truth.labelled().centres // (side * cell)).astype(int).T
    is_defective[rows, columns] = True
    grown = truth.corners + np.array([-MARGIN, -MARGIN, MARGIN, MARGIN])
    is_near = Boxes(grown / (side * cell), truth.labels).covered(highest.shape)
    return Verdicts(
        good=highest[~is_near].round(4).tolist(),
        defective=highest[is_defective].round(4).tolist(),
        highest=highest.max(),
        thresholds=dict(chosen),
    )


def thresholds(boards: Sequence[Verdicts]) -> dict[str, float]:
    """Those with the best F1 or, where no board has a defect, one above nearly every board.

    A board's good windows stand in for a good board.
    """
    good = [max(own.good) for own in boards if own.good]
    if not (defective := [own.highest for own in boards if own.defective]):
        usual = float(np.quantile(good, 1 - ALARM_RATE, method="higher"))
        return dict.fromkeys(("threshold", "window_threshold"), usual + HEADROOM * abs(usual))
    return {
        "threshold": _best_threshold(*_labelled(good, defective)),
        "window_threshold": _best_threshold(*_flat(boards)),
    }


def _best_threshold(heats: np.ndarray, is_defective: np.ndarray) -> float:
    order = np.argsort(-heats)
    f1 = is_defective[order].cumsum() / (np.arange(1, len(heats) + 1) + is_defective.sum())
    return float(heats[order][f1.argmax() :][:2].mean())


def f1_of(confusion: np.ndarray) -> np.ndarray:
    hits = confusion[..., 1, 1]
    return 2 * hits / (2 * hits + confusion[..., 0, 1] + confusion[..., 1, 0])


def anomaly_scores(per_board: Mapping[str, Verdicts]) -> AnomalyScores:
    """While a run is validated it has no thresholds yet, and the boards supply their own."""
    import torch
    from torchmetrics.functional.classification import binary_auroc

    own = {"thresholds": thresholds([*per_board.values()])}
    per_board = {b: v if v.thresholds else v.model_copy(update=own) for b, v in per_board.items()}
    boards = [*per_board.values()]
    confusion = np.sum([board.confusion() for board in boards], axis=0)
    (_, false), (missed, hits) = confusion
    heats, is_defective = _flat(boards)
    # torchmetrics would squash values beyond 0–1 with a sigmoid, which makes ties of large ones.
    ranks = torch.tensor(np.unique(heats, return_inverse=True)[1] / len(heats))
    caught = [b.highest > b.thresholds["threshold"] for b in boards if b.defective]
    return AnomalyScores(
        f1=float(f1_of(confusion)) if hits else 0,
        precision=hits / (hits + false) if hits + false else None,
        recall=hits / (hits + missed) if caught else None,
        auroc=float(binary_auroc(ranks, torch.tensor(is_defective))) if caught else None,
        boards_caught=fmean(caught) if caught else None,
        false_alarms=fmean([max(b.good) > b.thresholds["threshold"] for b in boards if b.good]),
        confusion=confusion.tolist(),
        per_board=per_board,
    )


def _flat(boards: Sequence[Verdicts]) -> tuple[np.ndarray, np.ndarray]:
    good = [heat for board in boards for heat in board.good]
    return _labelled(good, [heat for board in boards for heat in board.defective])


def _labelled(good: list[float], defective: list[float]) -> tuple[np.ndarray, np.ndarray]:
    return np.array(good + defective), np.repeat([False, True], [len(good), len(defective)])
