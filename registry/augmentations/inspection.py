"""Augmentations for inspecting boards: imperfect templates, rough edges and changing light."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from registry import Batch, Modality, register_augmentation
from registry.augmentations.values import OnPhotos


@register_augmentation("misregister")
class Misregister(nn.Module):
    """Shift every modality but the first by up to `pixels`, as a template that is slightly off."""

    def __init__(
        self, modalities: Mapping[str, Modality], pixels: int = 4, probability: float = 0.5
    ) -> None:
        super().__init__()
        self.limits = {name: int(pixels * one.scale) for name, one in [*modalities.items()][1:]}
        self.probability = probability

    def forward(self, batch: Batch) -> Batch:
        for name, limit in self.limits.items():
            crops = batch.inputs[name]
            rows, columns = crops.shape[2:]
            for index in (torch.rand(len(crops)) < self.probability).nonzero().flatten().tolist():
                top, left = torch.randint(2 * limit + 1, (2,)).tolist()
                padded = functional.pad(crops[index], [limit] * 4, "replicate")
                crops[index] = padded[:, top : top + rows, left : left + columns]
        return batch


@register_augmentation("rough_edges")
class RoughEdges(nn.Module):
    """Give up to `share` of a picture's pixels a neighbour's value, which shows only at edges."""

    def __init__(
        self, modalities: Mapping[str, Modality], share: float = 0.5, probability: float = 0.25
    ) -> None:
        super().__init__()
        self.names = [name for name, modality in modalities.items() if modality.is_picture]
        self.share, self.probability = share, probability

    def forward(self, batch: Batch) -> Batch:
        for name in self.names:
            crops = batch.inputs[name]
            chosen = (torch.rand(len(crops)) < self.probability).nonzero().flatten()
            if len(chosen):
                crops[chosen] = self._roughened(crops[chosen])
        return batch

    def _roughened(self, crops: Tensor) -> Tensor:
        count, _, rows, columns = crops.shape
        grain = int(torch.randint(1, 4, ()))
        draws = torch.rand(count, 1, rows // grain + 1, columns // grain + 1, device=crops.device)
        draws = draws * 4 / (self.share * torch.rand(count, 1, 1, 1, device=crops.device))
        ways = functional.interpolate(draws.floor(), scale_factor=grain)[..., :rows, :columns]
        padded = functional.pad(crops, [1] * 4, "replicate")
        for way, (top, left) in enumerate(((0, 1), (2, 1), (1, 0), (1, 2))):
            moved = padded[..., top : top + rows, left : left + columns]
            crops = torch.where(ways == way, moved, crops)
        return crops


@register_augmentation("brightness_contrast")
class BrightnessContrast(OnPhotos):
    """Move a photo to a random mean grey level, by a gain or an offset or a blend of the two.

    The SMD detection paper keeps means between 30 and 200 of 255.
    """

    def __init__(
        self,
        modalities: Mapping[str, Modality],
        darkest: float = 30 / 255,
        brightest: float = 200 / 255,
        probability: float = 0.5,
    ) -> None:
        super().__init__(modalities)
        self.darkest, self.brightest, self.probability = darkest, brightest, probability

    def change(self, photos: Tensor) -> Tensor:
        level, blend, luck = torch.rand(3, len(photos), 1, 1, 1, device=photos.device)
        mean = photos.mean((1, 2, 3), keepdim=True).clamp(min=1e-3)
        wanted = self.darkest + level * (self.brightest - self.darkest)
        wanted = torch.where(luck < self.probability, wanted, mean)
        gain = (wanted / mean) ** blend
        return (photos * gain + (wanted - mean * gain)).clamp(0, 1)
