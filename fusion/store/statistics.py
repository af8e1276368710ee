"""How the classes are spread over boards and splits, and what their spectra are."""

from collections.abc import Iterable, Iterator

import numpy as np

from fusion.io.float16 import as_float32
from fusion.io.raster import ALL, strips
from fusion.store.manifest import BoardRecord, Manifest
from fusion.store.scene import Scene


def class_pixels(board: BoardRecord, manifest: Manifest) -> np.ndarray:
    """Pixels of each class in the default label set, on the frame if it is drawn there."""
    grids = board.class_pixels[next(iter(manifest.label_sets))]
    return np.array(grids.get(manifest.preparation.frame, next(iter(grids.values()))))


def absent_classes(manifest: Manifest) -> Iterator[str]:
    """A warning for each part of the default split that is empty or lacks a class."""
    if not manifest.label_sets:
        return
    if manifest.scene:
        yield from _absent_from_scene(manifest)
        return
    boards = {board.id: board for board in manifest.boards}
    split = next(iter(manifest.split_sets.values()))
    only_tests = split["test"] and not (split["train"] or split["val"])
    for part, ids in [("test", split["test"])] if only_tests else split.items():
        if not ids:
            yield f"There is no {part} board."
            continue
        pixels = np.sum([class_pixels(boards[board], manifest) for board in ids], axis=0)
        if absent := [name for name, n in zip(manifest.classes, pixels, strict=True) if not n]:
            effect = "it cannot be learned" if part == "train" else "it has no score there"
            yield f"No {part} board has {' or '.join(absent)}, so {effect}."


def scene_pixels(manifest: Manifest) -> dict[str, tuple[int, ...]] | None:
    """Pixels of each class in each label map of one scene, or under `labels`. None if no scene."""
    scene, sample = manifest.scene, manifest.boards[0]
    if scene is None:
        return None
    if sample.class_pixels and not scene.maps:
        return {"labels": tuple(class_pixels(sample, manifest).tolist())}
    frame = manifest.preparation.frame
    return {part: sample.class_pixels[scene.label_set(part)][frame] for part in scene.maps}


def _absent_from_scene(manifest: Manifest) -> Iterator[str]:
    for part, pixels in (scene_pixels(manifest) or {}).items():
        if absent := [name for name, n in zip(manifest.classes, pixels, strict=True) if not n]:
            effect = "it has no score there" if part in ("val", "test") else "it cannot be learned"
            yield f"The {part} map has no {' or '.join(absent)}, so {effect}."


def mean_spectra(boards: Iterable[tuple[Scene, np.ndarray]], classes: int) -> np.ndarray:
    """(classes, bands) means over one-modality scenes' valid pixels. NaN for an absent class."""
    totals, counts = 0.0, np.zeros((classes, 1))
    for scene, labels in boards:
        ((name, gain),) = scene.gains.items()
        for rows in strips(*scene.shape, values=8192):
            window = scene.read(rows, ALL)
            members = (labels[rows] == np.arange(classes)[:, None, None]) & window.valid
            members = members.reshape(classes, -1).astype(np.float32)
            values = as_float32(window.values[name]).reshape(members.shape[1], -1)
            totals = totals + (members @ values).astype(float) * gain
            counts += members.sum(axis=1, keepdims=True)
    return totals / np.where(counts, counts, np.nan)
