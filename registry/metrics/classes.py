"""Scores of class numbers, for segmentation and classification."""

from torchmetrics import Metric
from torchmetrics.classification import MulticlassJaccardIndex, MulticlassMatthewsCorrCoef

from registry.catalogue import register_metric


@register_metric("mcc")
def matthews_correlation(classes: list[str]) -> Metric:
    """Matthews' correlation of truth and prediction, from -1 to 1. Guessing scores 0."""
    return MulticlassMatthewsCorrCoef(len(classes), validate_args=False)


@register_metric("weighted_iou")
def weighted_iou(classes: list[str]) -> Metric:
    """Frequency-weighted IoU: each class counts by its share of the truth."""
    return MulticlassJaccardIndex(len(classes), average="weighted", validate_args=False)
