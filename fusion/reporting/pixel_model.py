"""A cheap model of one modality's pixels and their local means, which a network should beat.

It looks at a random draw of the pixels, so it takes seconds on a store of any size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier

from fusion.data.selection import Selection
from fusion.data.view import View
from fusion.io.float16 import as_float32
from fusion.io.raster import strips
from registry import UNLABELLED, FusionError

NEIGHBOURHOODS: list[list[tuple[int, ...]]] = [
    [(0, 0)],
    list(product((-1, 0, 1), repeat=2)),
    list(product((-5, -2, 2, 5), repeat=2)),
]
"""The offsets of the pixels that each mean is taken over: itself, 3 × 3, and 16 of 11 × 11."""
REACH = 5
COMPONENTS = 24
TRAINING_SAMPLES = 128
TRAINING_PIXELS = 12_000
TEST_PIXELS = (30_000, 100_000)
TEST_VALUES = 5_000_000
"""Divided by the channels, this gives the number of test pixels, within those limits."""
STRIP_PIXELS = 2**19


@dataclass(frozen=True)
class PixelModel:
    """Extremely randomised trees on a pixel's values and two local means of them."""

    selection: Selection
    reduction: PCA | None
    trees: ExtraTreesClassifier

    @classmethod
    def fitted(cls, selection: Selection) -> "PixelModel":
        """Fit the model to pixels of the training samples, with rare classes drawn more often.

        Args:
            selection: The data of a run that takes one modality.
        """
        samples = selection.boards("train")
        samples = samples[:: -(-len(samples) // TRAINING_SAMPLES)]
        counts = _class_counts(selection, samples)
        if not counts.any():
            raise FusionError("The training samples have no labelled pixel.")
        roots = np.sqrt(counts)
        chances = TRAINING_PIXELS / roots.sum() / np.maximum(roots, 1) * (counts > 0)

        found = list(_drawn(selection, samples, chances))
        means = np.concatenate([own for *_, own in found])
        labels = np.concatenate([truth[truth != UNLABELLED] for _, truth, _ in found])
        reduction = None
        if min(len(means), means.shape[2]) > COMPONENTS:
            reduction = PCA(COMPONENTS, svd_solver="covariance_eigh").fit(means[:, 0].astype(float))
        trees = ExtraTreesClassifier(32, min_samples_leaf=2, random_state=0)
        return cls(selection, reduction, trees.fit(_columns(means, reduction), labels))

    def answers(self, split: str = "test") -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each sample's name, prediction and truth. Pixels that were not drawn are unlabelled.

        Args:
            split: train, val or test. All its labelled pixels have the same chance of being drawn.
        """
        samples = self.selection.boards(split)
        counts = _class_counts(self.selection, samples)
        (modality,) = self.selection.modalities.values()
        wanted = np.clip(TEST_VALUES / modality.channels, *TEST_PIXELS)
        chances = wanted / max(counts.sum(), 1) * (counts > 0)
        for sample, truth, means in _drawn(self.selection, samples, chances):
            predicted = truth.copy()
            if len(means):
                predicted[truth != UNLABELLED] = self.trees.predict(_columns(means, self.reduction))
            yield sample, predicted, truth


def _class_counts(selection: Selection, samples: Sequence[str]) -> np.ndarray:
    counts = np.zeros(UNLABELLED + 1, int)
    for sample in samples:
        counts += np.bincount(selection.labels(sample).ravel(), minlength=UNLABELLED + 1)
    counts[UNLABELLED] = 0
    return counts


def _drawn(
    selection: Selection, samples: Sequence[str], chances: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each sample, its labels with only the drawn pixels left, and the means around those."""
    random = np.random.default_rng(0)
    for sample in samples:
        labels = selection.labels(sample)
        is_drawn = random.random(labels.shape, np.float32) < chances[labels]
        means = _local_means(selection, selection.view(sample), is_drawn)
        yield sample, np.where(is_drawn, labels, np.uint8(UNLABELLED)), means


def _local_means(selection: Selection, view: View, is_drawn: np.ndarray) -> np.ndarray:
    """(drawn pixels, neighbourhoods, channels) means of real values, over valid pixels."""
    ((name, modality),) = selection.modalities.items()
    height, width = view.shape
    scale = int(modality.scale)
    rows, columns = np.nonzero(is_drawn)
    rows, columns = rows * height // is_drawn.shape[0], columns * width // is_drawn.shape[1]

    means = np.zeros((len(rows), len(NEIGHBOURHOODS), modality.channels), np.float32)
    for strip in strips(height, width, STRIP_PIXELS):
        own = slice(*np.searchsorted(rows, [strip.start, strip.stop]))
        if own.start == own.stop:
            continue
        top, bottom = max(strip.start - REACH, 0), min(strip.stop + REACH, height)
        window = view.read(slice(top, bottom), slice(0, width))
        values = window.values[name][scale // 2 :: scale, scale // 2 :: scale]
        for index, offsets in enumerate(NEIGHBOURHOODS):
            for down, right in offsets:
                y = np.clip(rows[own] + down, top, bottom - 1) - top
                x = np.clip(columns[own] + right, 0, width - 1)
                # The pixel itself stands in for a neighbour that no camera saw.
                is_seen = window.valid[y, x]
                y, x = np.where(is_seen, y, rows[own] - top), np.where(is_seen, x, columns[own])
                means[own, index] += as_float32(values[y, x])
            means[own, index] *= view.gains[name] / len(offsets)
    return means


def _columns(means: np.ndarray, reduction: PCA | None) -> np.ndarray:
    if reduction is not None:
        means = means @ reduction.components_.T.astype(np.float32)
    return means.reshape(len(means), -1)
