"""Let a finished run label the training samples that have no labels."""

from functools import cached_property

import numpy as np

from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.io.console import progress
from fusion.recipe.schema import Recipe
from fusion.runs.record import open_run
from fusion.store.reader import Store
from fusion.tasks.decisions import most_likely, softmax
from registry import FusionError


class PseudoLabelled(Selection):
    """A selection whose unlabelled samples have another run's confident predictions as labels.

    Args:
        store: The prepared dataset.
        recipe: A bound recipe, whose `train.pseudo_labels` names the run.
    """

    def __init__(self, store: Store, recipe: Recipe) -> None:
        super().__init__(store, recipe.data)
        self._run, self._train = open_run(str(recipe.train.pseudo_labels)), recipe.train
        source, teacher = self._run.record.source, self._run.recipe
        is_alike = (teacher.task, teacher.data.grid) == (recipe.task, recipe.data.grid)
        if source.fingerprint != store.fingerprint or not is_alike:
            raise FusionError(
                f"train.pseudo_labels: {self._run.folder} must be a segmentation run of this "
                "store, with the same data.grid."
            )
        if not self.unlabelled:
            raise FusionError(
                f"train.pseudo_labels: every training sample of {store.path} has labels. Add "
                "samples under `unlabelled` in dataset.yaml, or lower data.label_share."
            )

    def labels(self, sample: str, drawn_on: str | None = None) -> np.ndarray:
        predicted = self._predicted.get(sample)
        return super().labels(sample, drawn_on) if predicted is None else predicted

    @cached_property
    def _predicted(self) -> dict[str, np.ndarray]:
        model = restore(self._run, self._train.accelerator)
        as_it_sees, predicted = Selection(self.store, self._run.recipe.data), {}
        with progress() as bar:
            for sample in bar.track(self.unlabelled, description="Pseudo-labelling"):
                parts = []
                for strip in model.strips(as_it_sees.view(sample)):
                    is_sure = softmax(strip.logits).max(0) >= self._train.pseudo_confidence
                    parts.append(most_likely(strip.logits, strip.valid & is_sure))
                predicted[sample] = np.concatenate(parts)
        return predicted
