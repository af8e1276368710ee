"""Measure the training samples, for the rules that fit a recipe to them."""

from collections.abc import Sequence

import cv2
import numpy as np

from fusion.data.selection import Selection
from fusion.data.view import nearest
from fusion.recipe.facts import Facts
from registry import UNLABELLED

LOOKED_AT = 48
"""How many samples, evenly spread, stand for the rest where shapes and pictures are measured."""

MOST_PLACES = 50_000
THUMBNAIL = 8
UPRIGHT_SHARE = 0.03
"""Of a thumbnail's variance. Views from above reach a tenth of this, and streets three times it."""

_measured: dict[tuple, Facts] = {}


def facts_of(selection: Selection, has_masks: bool) -> Facts:
    """Only training samples are read. Without masks, every pixel counts as labelled."""
    # A study plans many runs on the same samples.
    data = selection.data.model_dump_json(exclude={"scales", "bands"})
    key = (selection.store.fingerprint, data, selection.boards("train"), has_masks)
    if key not in _measured:
        _measured[key] = _measure(selection, has_masks)
    return _measured[key]


def _measure(selection: Selection, has_masks: bool) -> Facts:
    samples = selection.boards("train")
    shapes = np.array([selection.view(sample).shape for sample in samples])
    some = samples[:: -(-len(samples) // LOOKED_AT)]

    labelled = pixels = int(shapes.prod(1).sum())
    object_size = None
    if has_masks:
        labelled = sum(int((selection.labels(sample) != UNLABELLED).sum()) for sample in samples)
        object_size = _object_size([selection.labels(sample) for sample in some])
    return Facts(
        modalities=selection.store.modalities,
        samples=len(samples),
        validation_samples=len(selection.splits["val"]),
        side=int(np.median(shapes.min(1))),
        pixels=pixels,
        labelled=labelled,
        object_size=object_size,
        is_upright=_is_upright(selection, some),
        is_scene=selection.store.is_scene,
        field_size=_field_size(selection, some)
        if has_masks and selection.store.is_scene
        else np.inf,
    )


def _histogram(labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels[labels != UNLABELLED], minlength=UNLABELLED)


def _object_size(masks: Sequence[np.ndarray]) -> float | None:
    """Four times a class's area over its outline, which for squares is their side."""
    area, outline = np.zeros((2, UNLABELLED))
    for labels in masks:
        area += _histogram(labels)
        for one, other in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
            differs = one != other
            outline += _histogram(one[differs]) + _histogram(other[differs])
    sizes = 4 * area[outline > 0] / outline[outline > 0]
    # The lower median, so that a background never counts when there is one class beside it.
    return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else None


def _field_size(selection: Selection, samples: Sequence[str]) -> float:
    """The distance from each label to its nearest, summed, over how often their classes differ."""
    from scipy.spatial import KDTree

    length, changes = 0.0, 0
    for labels in map(selection.labels, samples):
        places = np.argwhere(labels != UNLABELLED)[:MOST_PLACES]
        if len(places) > 1:
            distances, others = KDTree(places).query(places, [2])
            classes = labels[tuple(places.T)]
            length += distances.sum()
            changes += int(np.count_nonzero(classes != classes[others[:, 0]]))
    return length / changes if changes else np.inf


def _is_upright(selection: Selection, samples: Sequence[str]) -> bool:
    """Whether the samples' tops differ from their bottoms in one way, as sky does from ground.

    Every camera of the store is asked, so that the variants of a study get the same answer.
    """
    if len(samples) < THUMBNAIL or selection.data.grid:
        return False
    for name in selection.store.modalities:
        mean = np.mean([_thumbnail(selection, sample, name) for sample in samples], axis=0)
        down, across = (np.var(line - line[::-1]) / 4 for line in (mean.mean(1), mean.mean(0)))
        by_chance = 0.5 / len(samples)
        if down > max(UPRIGHT_SHARE + by_chance, 2 * across):
            return True
    return False


def _thumbnail(selection: Selection, sample: str, name: str) -> np.ndarray:
    """Brightness on a coarse grid, with a mean of 0 and a variance of 1."""
    scene = selection.scene(sample, [name])
    values = scene.read(slice(0, scene.shape[0]), slice(0, scene.shape[1])).values[name]
    brightness = nearest(values, (8 * THUMBNAIL,) * 2).mean(2, dtype=np.float32)
    small = cv2.resize(brightness, (THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA)
    return (small - small.mean()) / (small.std() or 1)
