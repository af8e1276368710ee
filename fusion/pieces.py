"""The datasets, models and scores of segmentation as plain PyTorch, for a loop of your own."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset
from torchmetrics.classification import MulticlassConfusionMatrix

from fusion.data.crops import Crops
from fusion.data.tensors import as_tensor, real_values
from fusion.data.view import nearest
from fusion.model.network import Network
from fusion.recipe.loading import load_recipe
from fusion.recipe.schema import Recipe
from fusion.store.reader import Store, open_store
from fusion.tasks.confusion import ConfusionMetric
from fusion.tasks.segment.scores import SegmentScores
from fusion.training.parts import augmentations_of, fitted_parts
from fusion.training.plan import Plan, plan_run
from registry import UNLABELLED, FusionError

Sample = tuple[dict[str, Tensor], Tensor]
"""float32 (channels, rows × scale, columns × scale) by modality, and (rows, columns) labels."""


class CropDataset(Dataset[Sample]):
    """A recipe's training crops, flipped and turned as it says. Each index is another crop.

    One pass, unshuffled, is as long as the recipe's training. Augmentations of values work on
    whole batches, and are left to the loop.

    Args:
        recipe: A built-in name, a YAML file, or a loaded recipe, which segments.
        data: The store.
    """

    def __init__(self, recipe: str | Path | Recipe, data: str | Path | Store) -> None:
        self._plan = _planned(recipe, data)
        self.classes, self.modalities = self._plan.record.classes, self._plan.record.modalities

    def __len__(self) -> int:
        return (self._plan.recipe.train.steps or 0) * self._plan.recipe.train.batch

    def __getitem__(self, index: int) -> Sample:
        inputs, labels = self._crops[range(len(self))[index]].real()
        return {name: values[0].float() for name, values in inputs.items()}, labels[0]

    def __getstate__(self) -> dict[str, Any]:
        """A worker maps the store for itself, instead of being sent a copy."""
        return {key: value for key, value in vars(self).items() if key != "_crops"}

    @cached_property
    def _crops(self) -> Crops:
        recipe, (geometry, _) = self._plan.recipe, augmentations_of(self._plan)
        train = recipe.train
        return Crops(self._plan.selection(), train.crop, 1, train.focus, geometry, recipe.seed)


class BoardDataset(Dataset[Sample]):
    """The whole samples of a split, as a recipe sees them. They may differ in size.

    Args:
        recipe: A built-in name, a YAML file, or a loaded recipe, which segments.
        data: The store.
        split: train, val or test.
    """

    def __init__(self, recipe: str | Path | Recipe, data: str | Path | Store, split: str) -> None:
        self._selection = _planned(recipe, data).selection()
        self.boards = self._selection.boards(split)

    def __len__(self) -> int:
        return len(self.boards)

    def __getitem__(self, index: int) -> Sample:
        view = self._selection.view(self.boards[index])
        window = view.read(slice(0, view.shape[0]), slice(0, view.shape[1]))
        inputs = {
            name: real_values(as_tensor(kept).to(torch.float32, copy=True), view.gains[name])[0]
            for name, kept in window.values.items()
        }
        labels = nearest(self._selection.labels(self.boards[index]), view.shape)
        return inputs, torch.from_numpy(labels.astype(np.int64))


class Scorer(MulticlassConfusionMatrix):
    """A torchmetrics metric of logits or labels, whose `scores` are those of `fusion evaluate`.

    Args:
        classes: The names of the classes, in order.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__(len(classes), ignore_index=UNLABELLED, validate_args=False)
        self.classes = tuple(classes)

    def scores(self) -> Any:
        """The `SegmentScores` of all updates so far."""
        metric = ConfusionMetric(self.classes, SegmentScores, "pixels")
        return metric.score({"all": self.compute().tolist()})


def build_model(recipe: str | Path | Recipe, data: str | Path | Store) -> Network:
    """A recipe's untrained network, with statistics and stems fitted to the training samples.

    Args:
        recipe: A built-in name, a YAML file, or a loaded recipe, which segments.
        data: The store.
    """
    return fitted_parts(_planned(recipe, data)).network


def _planned(recipe: str | Path | Recipe, data: str | Path | Store) -> Plan:
    recipe = load_recipe(recipe)
    if recipe.task != "segment":
        raise FusionError("These pieces are for segmentation. Choose such a recipe.")
    return plan_run(recipe, open_store(data))
