"""Warp a photo onto the frame on a GPU, which leaves the processor to read the cube."""

import numpy as np
import torch
from torch.nn import functional

from fusion.alignment.geometry import resizing
from fusion.alignment.warp import Region, Warp
from fusion.data.tensors import as_tensor
from fusion.io.raster import Raster


class DeviceWarp(Warp):
    """Gives what `Warp` gives but for rounding, and leaves to it all but 8-bit pictures."""

    def __init__(
        self,
        source: Raster,
        homography: np.ndarray,
        frame_shape: tuple[int, ...],
        scale: int,
        device: torch.device,
    ) -> None:
        super().__init__(source, homography, frame_shape, scale)
        pixels, self._photo = source.pixels(), None
        if pixels is None or (self._radius >= pixels.shape[1::-1]).any():
            return

        photo = as_tensor(pixels).to(device)
        if self._radius.any():
            from kornia.filters import gaussian_blur2d

            kernel, sigma = (2 * self._radius[::-1] + 1), self._sigma[::-1].clip(1e-3)
            photo = gaussian_blur2d(photo.float(), (*kernel.tolist(),), (*sigma.tolist(),))
        self._photo = photo.float()

        to_unit = resizing(2 / source.shape[1], 2 / source.shape[0])
        to_unit[:2, 2] -= 0.5
        self._to_unit = torch.tensor(to_unit @ self._from_output, device=device)

    def _values(self, window: Region) -> np.ndarray:
        if self._photo is None:
            return super()._values(window)
        y, x = (torch.arange(span.start, span.stop, device=self._photo.device) for span in window)
        across, down, depth = (a * x + (b * y[:, None] + c) for a, b, c in self._to_unit)
        grid = torch.stack([across / depth, down / depth], 2).float()[None]
        warped = functional.grid_sample(self._photo, grid, "bilinear", "border", False)
        return warped[0].round().byte().movedim(0, 2).contiguous().cpu().numpy()
