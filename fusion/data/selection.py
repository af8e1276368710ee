"""The boards, modalities and labels that one recipe takes from a store."""

from functools import cached_property

import numpy as np

from fusion.data.view import View, viewed
from fusion.io.boxes import Boxes
from fusion.recipe.schema import DataConfig, Folds
from fusion.store.reader import Store
from registry import UNLABELLED, FusionError, Modality, unknown

VALIDATION_SHARE = 1 / 8
"""Of the groups that a fold leaves, the share that picks the checkpoint."""


class Selection:
    """`data` is a bound recipe's, so `data.scales` names exactly the modalities in use."""

    def __init__(self, store: Store, data: DataConfig) -> None:
        self.store = store
        self.data = data

    @cached_property
    def modalities(self) -> dict[str, Modality]:
        stored = [self.store.modalities[name] for name in self.data.scales]
        return {
            one.name: viewed(Modality(one.name, one.channels, one.wavelengths), self.data)
            for one in stored
        }

    @property
    def grid(self) -> str:
        return self.data.grid or self.store.frame

    @property
    def labels_drawn_on(self) -> str:
        grids = self.store.label_grids(self.data.labels)
        return self.grid if self.grid in grids else grids[0]

    @cached_property
    def splits(self) -> dict[str, tuple[str, ...]]:
        splits = self.store.split(self.data.split)
        if self.data.folds:
            splits = _fold(splits, self.data.folds, self.store)
        alone_on_own_grid = [*self.data.scales] == [self.grid] == [self.labels_drawn_on]
        if alone_on_own_grid and not self.data.paired:
            return splits
        return {name: tuple(filter(self.store.aligned, boards)) for name, boards in splits.items()}

    def boards(self, split: str) -> tuple[str, ...]:
        if split not in self.splits:
            raise unknown("split", split, self.splits)
        if not self.splits[split]:
            raise FusionError(f"{self.store.path} has no labelled, aligned board in {split!r}.")
        return self.splits[split]

    def view(self, board: str) -> View:
        scene = self.store.scene(board, list(self.data.scales), self.data.grid)
        return View(scene, self.data, self.on_board(board) if self.data.belt == "masked" else None)

    def labels(self, board: str, drawn_on: str | None = None) -> np.ndarray:
        """The labels on the grid, with every pixel that must not count marked as unlabelled."""
        labels = self.store.labels(board, self.data.labels, self.data.grid, drawn_on)
        return np.where(self.valid(board), labels, np.uint8(UNLABELLED))

    def boxes(self, board: str, drawn_on: str | None = None) -> Boxes:
        """The boxes on the grid. One whose centre must not count is marked as unlabelled."""
        boxes = self.store.boxes(board, self.data.labels, self.data.grid, drawn_on)
        columns, rows = boxes.centres.astype(int).T
        is_seen = self.valid(board)[rows, columns]
        return Boxes(boxes.corners, np.where(is_seen, boxes.labels, UNLABELLED))

    def valid(self, board: str) -> np.ndarray:
        scene = self.store.scene(board, [], self.data.grid)
        valid = scene.read(slice(0, scene.shape[0]), slice(0, scene.shape[1])).valid
        return valid & self.on_board(board) if self.data.belt == "masked" else valid

    def on_board(self, board: str) -> np.ndarray:
        mask = self.store.board_mask(board, self.data.grid)
        if mask is None:
            raise FusionError(
                f"data.belt={self.data.belt} needs board masks, and {board!r} has none. "
                "Add them to the dataset, or set data.belt=keep."
            )
        return mask

    def fingerprints(self, *splits: str) -> set[str]:
        """The fingerprints of these splits' boards, and of other scans of the same boards."""
        store = self.store
        groups = {store.group(board) for split in splits for board in self.splits[split]}
        return {store.board_fingerprint(b) for b in store.boards if store.group(b) in groups}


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
