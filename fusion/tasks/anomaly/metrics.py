"""Judge the windows of a heat map, and score the verdicts."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc

from fusion.io.boxes import Boxes
from fusion.tasks.anomaly.heat import Heat
from fusion.tasks.anomaly.scores import AnomalyScores, Verdicts, flattened, thresholds
from fusion.tasks.metrics import SampleMetric
from registry import FusionError

WINDOW = 128
"""The side of a window, in pixels."""
MARGIN = 16
"""A defect's heat spreads this far, so a window that comes nearer to one is not called good."""


class VerdictMetric(SampleMetric):
    """Scores windows with and without defects, and whole samples.

    Args:
        chosen: The run's thresholds. While it is validated it has none, and the samples' own serve.
    """

    def __init__(self, chosen: Mapping[str, float]) -> None:
        super().__init__()
        self.chosen = chosen

    def tensors(self, predicted: Heat, truth: Boxes) -> tuple[Tensor, Tensor] | None:
        """Each window's highest heat, and 1 where it is defective."""
        heats, is_defective = flattened([self.summarise(predicted, truth)])
        return (torch.tensor(heats), torch.tensor(is_defective).long()) if len(heats) else None

    def summarise(self, predicted: Heat, truth: Boxes) -> Verdicts:
        return windows(predicted.values, predicted.cell, truth, self.chosen)

    def score(self, summaries: Mapping[str, Verdicts]) -> AnomalyScores:
        if not any(own.good for own in summaries.values()):
            raise FusionError(f"{', '.join(summaries)}: no window without a defect to score.")
        best = {"thresholds": thresholds([*summaries.values()])}
        judged = {s: v if v.thresholds else v.model_copy(update=best) for s, v in summaries.items()}
        samples = [*judged.values()]
        confusion = np.sum([sample.confusion() for sample in samples], axis=0)
        (_, false), (missed, hits) = confusion
        heats, is_defective = flattened(samples)
        # torchmetrics would squash values beyond 0–1 with a sigmoid, making ties of large ones.
        ranks = torch.tensor(np.unique(heats, return_inverse=True)[1] / len(heats))
        caught = [s.highest > s.thresholds["threshold"] for s in samples if s.defective]
        alarms = [max(s.good) > s.thresholds["threshold"] for s in samples if s.good]
        return AnomalyScores(
            f1=2 * hits / max(2 * hits + false + missed, 1),
            precision=hits / (hits + false) if hits + false else None,
            recall=hits / (hits + missed) if caught else None,
            auroc=float(binary_auroc(ranks, torch.tensor(is_defective))) if caught else None,
            boards_caught=fmean(caught) if caught else None,
            false_alarms=fmean(alarms),
            confusion=confusion.tolist(),
            per_board=judged,
        )

    def resampled(self, name: str, summaries: Sequence[Verdicts], counts: np.ndarray) -> np.ndarray:
        if name != "f1":
            return super().resampled(name, summaries, counts)
        pooled = np.tensordot(counts, np.array([own.confusion() for own in summaries], float), 1)
        hits = pooled[:, 1, 1]
        return 2 * hits / (2 * hits + pooled[:, 0, 1] + pooled[:, 1, 0])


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
