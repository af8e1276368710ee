"""Augmentations that change values, a whole batch at a time, on the training device."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from registry import Batch, Modality, register_augmentation


def _factors(like: Tensor, limit: float, channels: int = 1) -> Tensor:
    """A factor between 1/limit and limit for each crop, as (b, channels, 1, 1)."""
    exponents = torch.rand(len(like), channels, 1, 1, device=like.device) * 2 - 1
    return torch.exp(exponents * math.log(limit))


class OnPhotos(nn.Module):
    """Apply `change` to the colour photos of a batch and leave other modalities alone."""

    def __init__(self, modalities: Mapping[str, Modality]) -> None:
        super().__init__()
        self.names = [name for name, modality in modalities.items() if modality.channels == 3]

    def change(self, photos: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Batch:
        inputs = dict(batch.inputs)
        for name in self.names:
            # kornia clips to 0–1, which would ruin three channels on another scale.
            low, high = inputs[name].amin().clamp(max=0), inputs[name].amax().clamp(min=1)
            unit = (inputs[name].float() - low) / (high - low)
            inputs[name] = torch.addcmul(low, self.change(unit), high - low)
        return Batch(inputs, batch.labels)


@register_augmentation("colour")
class Colour(OnPhotos):
    """Vary a photo's exposure, white balance, gamma and saturation by up to these factors."""

    def __init__(
        self,
        modalities: Mapping[str, Modality],
        exposure: float = 1.4,
        balance: float = 1.1,
        gamma: float = 1.2,
        saturation: float = 1.3,
    ) -> None:
        super().__init__(modalities)
        self.exposure, self.balance = exposure, balance
        self.gamma, self.saturation = gamma, saturation

    def change(self, photos: Tensor) -> Tensor:
        from kornia import enhance

        gains = _factors(photos, self.exposure) * _factors(photos, self.balance, 3)
        photos = enhance.adjust_gamma(photos, _factors(photos, self.gamma).flatten()) * gains
        saturation = _factors(photos, self.saturation).flatten()
        return enhance.adjust_saturation_with_gray_subtraction(photos, saturation)


@register_augmentation("photo_effects")
class PhotoEffects(OnPhotos):
    """PCB-Vision's list for photos: colour shifts and jitter, channel shuffle, snow and blur."""

    def __init__(
        self, modalities: Mapping[str, Modality], probability: float = 0.15, jitter: float = 0.2
    ) -> None:
        from kornia import augmentation

        super().__init__(modalities)
        shift = 25 / 255
        self.effects = nn.Sequential(
            augmentation.RandomRGBShift(shift, shift, shift, p=probability),
            augmentation.ColorJiggle(jitter, jitter, jitter, jitter, p=probability),
            augmentation.RandomChannelShuffle(p=probability),
            augmentation.RandomSnow((0.1, 0.3), (2.5, 2.5), p=probability),
            augmentation.RandomGamma((0.8, 1.2), p=probability),
            augmentation.RandomBoxBlur((5, 5), p=probability / 2),
            augmentation.RandomMotionBlur(5, 180.0, 0.5, p=probability / 2),
        )

    def change(self, photos: Tensor) -> Tensor:
        return self.effects(photos.contiguous())


@register_augmentation("illumination")
class Illumination(nn.Module):
    """Vary a cube's brightness, and tilt its spectra from end to end, by up to these factors."""

    def __init__(
        self, modalities: Mapping[str, Modality], gain: float = 1.2, tilt: float = 1.03
    ) -> None:
        super().__init__()
        self.names = [name for name, modality in modalities.items() if not modality.is_picture]
        self.gain, self.tilt = gain, tilt

    def forward(self, batch: Batch) -> Batch:
        for name in self.names:
            cube = batch.inputs[name]
            ramp = torch.linspace(-0.5, 0.5, cube.shape[1], device=cube.device)[:, None, None]
            # In place: the cube is by far the largest tensor of a step.
            cube *= (_factors(cube, self.gain) * _factors(cube, self.tilt) ** ramp).to(cube.dtype)
        return batch
