"""Hide patches, bands and whole modalities of a batch, and score their reconstruction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion.data.crops import KeptBatch
from fusion.data.selection import Selection
from fusion.recipe.schema import Recipe
from fusion.tasks.crops import MapCrops
from registry import Geometric
from registry.blocks import Standardise

Moments = Mapping[str, tuple[Tensor, Tensor]]
"""By modality, each channel's mean and variance."""


@dataclass(frozen=True)
class Masking:
    """What is hidden. The fields are those of the task `pretrain`."""

    patch: int
    patches: float
    bands: float
    modality: float

    def __call__(
        self, inputs: Mapping[str, Tensor], shape: Sequence[int], moments: Moments, seed: int
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The inputs with their mean in place of what is hidden, and the targets.

        The targets are all modalities' standardised channels on the grid, and NaN where shown.
        """
        random, count = np.random.default_rng(seed), len(next(iter(inputs.values())))
        is_dropping = random.random(count) < self.modality * (len(inputs) > 1)
        dropped = np.where(is_dropping, random.integers(len(inputs), size=count), -1)

        shown, targets = {}, []
        for place, (name, values) in enumerate(inputs.items()):
            mean, variance = (own.view(-1, 1, 1) for own in moments[name])
            scale = values.shape[2] // shape[0]
            patches = self._patches(random, count, shape) | (dropped == place)[:, None, None, None]
            bands = torch.from_numpy(self._bands(random, count, values.shape[1]))
            finer = torch.from_numpy(patches.repeat(scale, 2).repeat(scale, 3))
            shown[name] = torch.where(finer | bands, mean, values.float())
            standard = (functional.avg_pool2d(values.float(), scale) - mean) * variance.rsqrt()
            targets.append(standard.where(torch.from_numpy(patches) | bands, torch.nan))
        return shown, torch.cat(targets, 1)

    def _patches(self, random: np.random.Generator, count: int, shape: Sequence[int]) -> np.ndarray:
        rows, columns = (np.arange(side) // self.patch for side in shape)
        is_hidden = random.random((count, 1, rows[-1] + 1, columns[-1] + 1)) < self.patches
        return is_hidden[:, :, rows[:, None], columns]

    def _bands(self, random: np.random.Generator, count: int, channels: int) -> np.ndarray:
        """Neighbouring bands are hidden together, since one alone is too easily guessed."""
        length = min(round(self.bands * channels), channels - 1)
        first = random.integers(channels - length + 1, size=(count, 1))
        places = np.arange(channels) - first
        return ((places >= 0) & (places < length))[..., None, None]


class MaskedCrops(MapCrops):
    """Crops with parts hidden, whose labels are those parts."""

    can_be_resident = False

    def __init__(
        self,
        selection: Selection,
        recipe: Recipe,
        geometry: Sequence[Geometric],
        truth: Callable[[Selection, str], np.ndarray],
        masking: Masking,
    ) -> None:
        super().__init__(selection, recipe, geometry, truth)
        self.masking, self.moments = masking, {}
        # The network's own standardisers are fitted to these same crops.
        for name, crops in self.fitting_samples().items():
            standardise = Standardise(selection.modalities[name].channels)
            standardise.fit(crops)
            self.moments[name] = standardise.mean, standardise.variance

    def __getitem__(self, step: int) -> KeptBatch:
        inputs, zero_where_seen = super().__getitem__(step).real()
        ordered = {name: inputs[name] for name in self.moments}
        shown, targets = self.masking(ordered, self.shape, self.moments, self.seed << 32 | step)
        return KeptBatch(shown, dict.fromkeys(shown, torch.ones(1)), targets + zero_where_seen)


class ReconstructionLoss(nn.Module):
    """A term for each modality, so that a photo's three channels count as a cube's hundreds do."""

    def __init__(self, channels: Mapping[str, int]) -> None:
        super().__init__()
        self.channels = channels

    def forward(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        is_hidden, sizes = targets.isfinite(), [*self.channels.values()]
        errors = functional.smooth_l1_loss(outputs.float(), targets.nan_to_num(), reduction="none")
        parts = zip((errors * is_hidden).split(sizes, 1), is_hidden.split(sizes, 1), strict=True)
        return {
            f"hidden_{name}": own.sum() / counted.sum().clamp(min=1)
            for name, (own, counted) in zip(self.channels, parts, strict=True)
        }
