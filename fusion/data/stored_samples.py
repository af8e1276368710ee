"""The samples of a store that holds many, each of which belongs to one split as a whole."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from fusion.io.boxes import Boxes
from fusion.recipe.schema import DataConfig, Folds
from fusion.store.reader import Store
from fusion.store.scene import Scene
from registry import FusionError

VALIDATION_SHARE = 1 / 8
"""Of the groups that a fold leaves, the share that picks the checkpoint."""


class StoredSamples:
    """What `Selection` reads from. Its methods of the same names say what these return."""

    caveat = None

    def __init__(self, store: Store, data: DataConfig) -> None:
        if data.per_class:
            raise FusionError(
                f"data.per_class draws pixels from one scene, but {store.path} holds "
                f"{len(store.boards)} separate samples. Set data.per_class=null."
            )
        self.store, self.data = store, data

    @cached_property
    def splits(self) -> dict[str, tuple[str, ...]]:
        splits = self.store.split(self.data.split)
        return _fold(splits, self.data.folds, self.store) if self.data.folds else splits

    @cached_property
    def unlabelled(self) -> frozenset[str]:
        """Whole groups lose their labels. Those of a larger share hold those of a smaller one."""
        if self.data.label_share == 1:
            return frozenset()
        samples, store = self.splits["train"], self.store
        usable = sorted({store.group(sample) for sample in samples if store.aligned(sample)})
        groups = np.random.default_rng(self.data.draw).permutation(usable)
        kept = set(groups[: max(round(self.data.label_share * len(groups)), 1)])
        return frozenset(sample for sample in samples if store.group(sample) not in kept)

    def why_empty(self, split: str) -> str:
        return f"{self.store.path} has no labelled, aligned board in {split!r}."

    def regions(self, sample: str) -> list[str]:
        return [sample]

    def scene(self, sample: str, modalities: Sequence[str]) -> Scene:
        return self.store.scene(sample, modalities, self.data.grid)

    def labels(self, sample: str, drawn_on: str | None) -> np.ndarray:
        return self.store.labels(sample, self.data.labels, self.data.grid, drawn_on)

    def boxes(self, sample: str, drawn_on: str | None) -> Boxes:
        return self.store.boxes(sample, self.data.labels, self.data.grid, drawn_on)

    def board_mask(self, sample: str) -> np.ndarray | None:
        return self.store.board_mask(sample, self.data.grid)

    def fingerprints(self, samples: Sequence[str]) -> set[str]:
        store = self.store
        groups = {store.group(sample) for sample in samples}
        kin = (sample for sample in store.boards if store.group(sample) in groups)
        return {mark for sample in kin for mark in store.board_fingerprints(sample)}

    def leaked(self, samples: Sequence[str], seen: Collection[str]) -> list[str]:
        # A run on one scene adds its pixels after a space.
        known = {mark.partition(" ")[0] for mark in seen}
        return [sample for sample in samples if self.store.board_fingerprints(sample) & known]


def _fold(
    splits: dict[str, tuple[str, ...]], folds: Folds, store: Store
) -> dict[str, tuple[str, ...]]:
    """One fold is the test split. The deal is the same for every seed and variant."""
    pool = splits["train"] + splits["val"] + (splits["test"] if folds.pool == "all" else ())
    groups = np.random.default_rng(0).permutation(sorted({store.group(board) for board in pool}))
    if len(groups) < max(folds.count, 4):
        raise FusionError(f"{len(groups)} separate boards are too few for {folds.count} folds.")

    parts = np.array_split(groups, folds.count)
    rest = np.concatenate(parts[folds.index + 1 :] + parts[: folds.index])
    held = max(round(len(rest) * VALIDATION_SHARE), 1)
    chosen = {"train": set(rest[held:]), "val": set(rest[:held]), "test": set(parts[folds.index])}
    return {
        name: tuple(board for board in pool if store.group(board) in members)
        for name, members in chosen.items()
    }
