"""Score each part's strangeness against a threshold."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc

from fusion.io.boxes import Boxes
from fusion.tasks.classify.scores import ClassifyScores
from fusion.tasks.confusion import ConfusionMetric
from fusion.tasks.decisions import best_threshold
from fusion.tasks.one_class.scores import OneClassScores


class OneClassMetric(ConfusionMetric):
    """The scores of classification, and the area under the ROC curve.

    Args:
        classes: The good class and the other.
        threshold: None while the network is trained, when the best one stands in for it.
    """

    def __init__(self, classes: Sequence[str], threshold: float | None) -> None:
        super().__init__(classes, ClassifyScores, "parts")
        self.threshold = threshold

    def tensors(self, predicted: Boxes, truth: Boxes) -> tuple[Tensor, Tensor] | None:
        """Each part's strangeness, and 1 where it is not good."""
        return self.summarise(predicted, truth) if len(truth) else None

    def summarise(self, predicted: Boxes, truth: Boxes) -> Any:
        return torch.tensor(predicted.scores).double(), torch.tensor(truth.labels)

    def compute(self) -> OneClassScores:
        parts = self.gathered()
        strangeness, labels = map(torch.cat, zip(*parts.values(), strict=True))
        # By macro F1, since on balanced parts the F1 of one class rewards condemning them all.
        best = best_threshold(strangeness.numpy(), labels.numpy(), macro=True) if len(labels) else 1
        threshold = best if self.threshold is None else self.threshold
        matrices = {
            sample: self.matrix(((own >= threshold).long(), truth) if len(truth) else None)
            for sample, (own, truth) in parts.items()
        }
        scores = self.score(matrices)
        auc = None if scores.undefined_classes else float(binary_auroc(strangeness, labels))
        return OneClassScores(**dict(scores), auc=auc, best_threshold=best)
