"""An augmentation for photos of many resolutions."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from registry import Modality, register_augmentation
from registry.augmentations.values import OnPhotos


@register_augmentation("coarsen")
class Coarsen(OnPhotos):
    """Show some photos as a camera with `least` to `most` times fewer pixels a side would."""

    def __init__(
        self,
        modalities: Mapping[str, Modality],
        least: float = 2.0,
        most: float = 5.0,
        probability: float = 0.3,
    ) -> None:
        super().__init__(modalities)
        self.least, self.most, self.probability = least, most, probability

    def change(self, photos: Tensor) -> Tensor:
        share = 1 / self.most + float(torch.rand(())) * (1 / self.least - 1 / self.most)
        chosen, size = torch.rand(len(photos)) < self.probability, photos.shape[2:]
        if chosen.any():
            small = [max(round(side * share), 1) for side in size]
            coarse = functional.interpolate(photos[chosen], small, mode="bilinear", antialias=True)
            photos[chosen] = functional.interpolate(coarse, size, mode="bilinear")
        return photos
