"""How the classes are spread over boards and splits."""

from collections.abc import Iterator

import numpy as np

from fusion.store.manifest import BoardRecord, Manifest


def class_pixels(board: BoardRecord, manifest: Manifest) -> np.ndarray:
    """Pixels of each class in the default label set, on the frame if it is drawn there."""
    grids = board.class_pixels[next(iter(manifest.label_sets))]
    return np.array(grids.get(manifest.preparation.frame, next(iter(grids.values()))))


def absent_classes(manifest: Manifest) -> Iterator[str]:
    """A warning for each part of the default split that is empty or lacks a class."""
    if not manifest.label_sets:
        return
    boards = {board.id: board for board in manifest.boards}
    for part, ids in next(iter(manifest.split_sets.values())).items():
        if not ids:
            yield f"There is no {part} board."
            continue
        pixels = np.sum([class_pixels(boards[board], manifest) for board in ids], axis=0)
        if absent := [name for name, n in zip(manifest.classes, pixels, strict=True) if not n]:
            effect = "it cannot be learned" if part == "train" else "it has no score there"
            yield f"No {part} board has {' or '.join(absent)}, so {effect}."
