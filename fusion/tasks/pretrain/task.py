"""Masked reconstruction. docs/pretraining.md has the method."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt

from fusion.data.selection import Selection
from fusion.data.view import View
from fusion.recipe.schema import DataConfig
from fusion.store.reader import StoredScene
from fusion.tasks.result import Request, Result
from fusion.tasks.task import Learner, Task
from registry import FusionError
from registry.catalogue import AUGMENTATIONS

if TYPE_CHECKING:
    from torch import nn
    from torchmetrics import Metric

    from fusion.data.crops import Crops
    from fusion.tasks.pretrain.masking import Masking
    from registry import Geometric

Share = Annotated[float, Field(ge=0, lt=1)]
SCORED_SIDE = 256
"""Of a larger validation sample, only a square of this side is reconstructed."""


@dataclass(eq=False)
class Pretrain(Task):
    """Learns without labels, by predicting hidden patches, bands and modalities from the rest.

    An answer is each pixel's error in standard deviations, so the right answer is 0.

    Args:
        patch: The side of a hidden square, in frame pixels.
        patches: The share of squares that are hidden, drawn apart for each modality.
        bands: The share of each modality's bands that is hidden in a whole crop.
        modality: The share of crops in which one whole modality is hidden.
        channels: By modality, how many are predicted. Training sets it.
    """

    patch: PositiveInt = 8
    patches: Share = 0.4
    bands: Share = 0.25
    modality: Share = 0.25
    channels: dict[str, PositiveInt] | None = None

    keys = ("data.unlabelled", "data.with_test")
    is_tested = False

    def truth(self, selection: Selection, sample: str, drawn_on: str | None = None) -> np.ndarray:
        valid = selection.valid(sample)[None]
        if valid.all():
            return np.broadcast_to(np.float32(0), valid.shape)
        return np.where(valid, np.float32(0), np.float32("nan"))

    def settings(self, selection: Selection) -> dict[str, Any]:
        from registry import Geometric

        if selection.caveat and not self.recipe.data.with_test:
            raise FusionError(
                "On this scene, training crops overlap test pixels. To pretrain on those too, "
                "without their labels, add --with-test."
            )
        modalities = selection.modalities
        if not (self.patches or self.bands or (self.modality and len(modalities) > 1)):
            raise FusionError("Nothing is hidden. Raise task_options.patches above 0.")
        # An augmentation of values would change what is shown, and not what is asked for.
        moves = [
            spec.model_dump()
            for spec in self.recipe.train.augment
            if isinstance(AUGMENTATIONS[spec.name].build(modalities, spec.options), Geometric)
        ]
        channels = {name: modality.channels for name, modality in modalities.items()}
        return {"train.augment": moves, "task_options.channels": channels}

    def output_layer(self, channels: int) -> "nn.Module":
        from torch import nn

        return nn.Conv2d(channels, sum((self.channels or {}).values()) or 1, 1)

    def crops(self, selection: Selection, geometry: Sequence["Geometric"], cell: int) -> "Crops":
        from fusion.tasks.pretrain.masking import MaskedCrops

        return MaskedCrops(selection, self.recipe, geometry, self.truth, self._masking())

    def loss(self, counts: Sequence[int]) -> "nn.Module":
        from fusion.tasks.pretrain.masking import ReconstructionLoss

        return ReconstructionLoss(self.channels or {})

    def metrics(self) -> dict[str, "Metric"]:
        from torchmetrics import MeanSquaredError

        return {"hidden_mse": MeanSquaredError()}

    def answer(
        self, learner: Learner, selection: Selection, sample: str, view: View | None = None
    ) -> np.ndarray:
        import torch

        view, backend = view or selection.view(sample), learner.engine
        starts = [max(side - SCORED_SIDE, 0) // 2 for side in view.shape]
        middle = [
            slice(a, min(a + SCORED_SIDE, b)) for a, b in zip(starts, view.shape, strict=True)
        ]
        window = view.read(*middle)
        inputs, moments = {}, {}
        for name in selection.modalities:
            values = window.values[name].astype(np.float32) * np.float32(view.gains[name])
            inputs[name] = torch.from_numpy(values).movedim(2, 0)[None]
            moments[name] = torch.tensor(backend.mean(name)), torch.tensor(backend.variance(name))

        rows, columns = window.valid.shape
        seed = zlib.crc32(sample.encode())
        shown, targets = self._masking()(inputs, (rows, columns), moments, seed)
        arrays = {name: values[0].movedim(0, 2).numpy() for name, values in shown.items()}
        scene = StoredScene((rows, columns), dict.fromkeys(arrays, 1), arrays, (window.valid,))
        masked = View(scene, DataConfig(scales=view.data.scales))
        found = torch.from_numpy(self.decide(backend.strips(masked, self.recipe.predict)))

        squares = (found - targets[0]).square().split([own.shape[1] for own in inputs.values()])
        by_modality = torch.stack([own.nanmean(0) for own in squares])
        errors = np.full((1, *view.shape), np.nan, np.float32)
        errors[0, middle[0], middle[1]] = by_modality.nanmean(0).sqrt().numpy()
        return errors

    def predict(self, request: Request) -> Result:
        raise FusionError(
            "A pretrained run has learned no labels to predict. Start a run from it with "
            "train.fine_tune or train.warm_start."
        )

    def _masking(self) -> "Masking":
        from fusion.tasks.pretrain.masking import Masking

        return Masking(self.patch, self.patches, self.bands, self.modality)
