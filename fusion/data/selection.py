"""The samples, modalities and labels that one recipe takes from a store."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from fusion.data.scene_samples import SceneSamples
from fusion.data.stored_samples import StoredSamples
from fusion.data.view import View, viewed
from fusion.io.boxes import Boxes
from fusion.recipe.schema import DataConfig
from fusion.store.reader import Store
from fusion.store.scene import Scene
from registry import UNLABELLED, FusionError, Modality, unknown


class Selection:
    """The one way to a store's pixels and labels for training and scoring.

    A store of one scene is handed out as samples too, so callers need not tell the two apart.

    Args:
        store: The prepared dataset.
        data: A bound recipe's `data`, so `data.scales` names exactly the modalities in use.
    """

    def __init__(self, store: Store, data: DataConfig) -> None:
        self.store = store
        self.data = data
        self._samples = (SceneSamples if store.is_scene else StoredSamples)(store, data)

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
        return self.grid if self.grid in grids or not grids else grids[0]

    @cached_property
    def splits(self) -> dict[str, tuple[str, ...]]:
        """The samples of train, val and test.

        Train holds those that keep their labels, and what `data.unlabelled` and `data.with_test`
        add to them.
        """
        splits = self._usable
        train = tuple(s for s in splits["train"] if s not in self._samples.unlabelled)
        train += self.unlabelled if self.data.unlabelled else ()
        return splits | {"train": train + (splits["test"] if self.data.with_test else ())}

    @cached_property
    def unlabelled(self) -> tuple[str, ...]:
        """The samples that training may see without labels.

        They are those whose labels `data.label_share` withholds, and those that never had any and
        share no group with val or test. They have views like any other. One scene has none, since
        its training sample shows every training pixel, with a label or without.
        """
        withheld = filter(self._samples.unlabelled.__contains__, self._usable["train"])
        return (*withheld, *self._never_labelled)

    @cached_property
    def _never_labelled(self) -> list[str]:
        store = self.store
        if store.is_scene:
            return []
        stored, own = store.split(self.data.split), self._samples.splits
        held_out = {store.group(s) for s in (*own["val"], *own["test"], *stored["test"])}
        placed = {sample for samples in stored.values() for sample in samples}
        return [
            record.id
            for record in store.manifest.boards
            if record.aligned and not record.class_pixels
            if record.id not in placed and record.group not in held_out
        ]

    @cached_property
    def _usable(self) -> dict[str, tuple[str, ...]]:
        splits = self._samples.splits
        alone_on_own_grid = [*self.data.scales] == [self.grid] == [self.labels_drawn_on]
        if alone_on_own_grid and not self.data.paired:
            return splits
        return {name: tuple(filter(self.store.aligned, boards)) for name, boards in splits.items()}

    @property
    def caveat(self) -> str | None:
        """What must be said beside a test score, if training crops overlap test pixels."""
        return self._samples.caveat

    def boards(self, split: str) -> tuple[str, ...]:
        """The samples of a split, which must have some."""
        if split not in self.splits:
            raise unknown("split", split, self.splits)
        if not self.splits[split]:
            raise FusionError(self._samples.why_empty(split))
        return self.splits[split]

    def regions(self, sample: str) -> list[str]:
        """The parts of a sample that are scored apart: itself, or a scene's test regions.

        A region's name serves wherever a sample's does. It has the sample's view, and labels of
        the same shape that are unlabelled outside it.
        """
        return self._samples.regions(sample)

    def scene(self, sample: str, modalities: Sequence[str]) -> Scene:
        """Any of the store's modalities on the grid, with every band and at the stored scale."""
        return self._samples.scene(sample, modalities)

    def view(self, sample: str) -> View:
        """The sample as the recipe's model sees it."""
        scene = self.scene(sample, list(self.data.scales))
        is_masked = self.data.belt == "masked"
        return View(scene, self.data, self.on_board(sample) if is_masked else None)

    def labels(self, sample: str, drawn_on: str | None = None) -> np.ndarray:
        """The labels on the grid, with every pixel that must not count marked as unlabelled."""
        if self.store.label_sets and sample in self._never_labelled:
            return np.full(self.valid(sample).shape, UNLABELLED, np.uint8)
        labels = self._samples.labels(sample, drawn_on)
        counts = self.valid(sample) & (sample not in self._samples.unlabelled)
        return np.where(counts, labels, np.uint8(UNLABELLED))

    def boxes(self, sample: str, drawn_on: str | None = None) -> Boxes:
        """The boxes on the grid. One whose centre must not count is marked as unlabelled."""
        boxes = self._samples.boxes(sample, drawn_on)
        columns, rows = boxes.centres.astype(int).T
        is_seen = self.valid(sample)[rows, columns] & (sample not in self._samples.unlabelled)
        return Boxes(boxes.corners, np.where(is_seen, boxes.labels, UNLABELLED))

    def target(self, sample: str, name: str) -> np.ndarray:
        """A real-valued target, as float32 (channels, rows, columns) with NaN where it is unknown.

        Args:
            sample: The sample's name.
            name: A modality of dataset.yaml that has `target: true`.
        """
        if name not in self.store.targets:
            raise FusionError(
                f"{self.store.path} has no target {name!r}. In dataset.yaml, a target is a "
                f"modality with `target: true`. It has {', '.join(self.store.targets) or 'none'}."
            )
        scene = self.scene(sample, [name])
        stored = scene.read(slice(0, scene.shape[0]), slice(0, scene.shape[1])).values[name]
        values = np.moveaxis(stored, 2, 0).astype(np.float32)
        kept = self.store.preparation.modalities[name]
        if kept.reading.divide_by or not kept.is_picture:  # Only an input picture is put on 0-1.
            values *= np.float32(scene.gains[name])
        # On one scene, the labels say which pixels belong to the sample's split.
        counts = self.labels(sample) != UNLABELLED if self.store.is_scene else self.valid(sample)
        values[:, ~counts | (sample in self._samples.unlabelled)] = np.nan
        return values

    def valid(self, sample: str) -> np.ndarray:
        """True where every camera saw the pixel, and it is neither hidden nor masked."""
        scene = self.scene(sample, [])
        valid = scene.read(slice(0, scene.shape[0]), slice(0, scene.shape[1])).valid
        return valid & self.on_board(sample) if self.data.belt == "masked" else valid

    def on_board(self, sample: str) -> np.ndarray:
        """True on the board, and false on the belt."""
        mask = self._samples.board_mask(sample)
        if mask is None:
            raise FusionError(
                f"data.belt={self.data.belt} needs board masks, and {sample!r} has none. "
                "Add them to the dataset, or set data.belt=keep."
            )
        return mask

    def fingerprints(self, *splits: str) -> set[str]:
        """Marks of these splits' samples and other scans of them, or of a scene's pixels."""
        samples = {name for part in splits for name in self.splits[part]}
        if not self.data.with_test:
            return self._samples.fingerprints([*samples])
        return self._samples.fingerprints([*samples - {*self.splits["test"]}]) | self.test_marks()

    def test_marks(self) -> set[str]:
        """Marks that say that a run saw the test samples' pixels, though not their labels."""
        marks = self._samples.fingerprints(self.splits["test"])
        return {f"unlabelled:{mark.partition(' ')[0]}" for mark in marks}

    def leaked(self, seen: Collection[str]) -> list[str]:
        """Which of the test data is among the `fingerprints` of any selection, in words."""
        return self._samples.leaked(self.splits["test"], seen)
