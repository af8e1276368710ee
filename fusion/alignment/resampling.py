"""The one place where pictures are sampled: on kornia, in batches, on any device."""

import cv2
import numpy as np
import torch
from kornia.geometry.transform import remap
from torch import Tensor


def resample(pictures: Tensor, x: Tensor, y: Tensor, mode: str = "bilinear") -> Tensor:
    """Sample (b, c, h, w) pictures at (b, rows, columns) places, repeating their borders.

    Places run from −1 to 1 between a picture's outer edges.
    """
    return remap(pictures, x, y, mode, "border", align_corners=False, normalized_coordinates=True)


def resample_array(
    picture: np.ndarray, x: np.ndarray, y: np.ndarray, mode: str, device: str, out: np.ndarray
) -> None:
    """The same for one (h, w, c) array, into `out`. Whole numbers are rounded."""
    arrays = picture.astype(np.float32), x, y
    source, across, down = (torch.as_tensor(array, device=device)[None] for array in arrays)
    sampled = resample(source.permute(0, 3, 1, 2), across, down, mode)[0]
    if out.dtype == np.uint8:
        sampled += 0.5
    out[:] = _interleaved(sampled.cpu().numpy().astype(out.dtype, copy=False))


def _interleaved(planes: np.ndarray) -> np.ndarray:
    """OpenCV interleaves a few channels several times as fast as NumPy."""
    return cv2.merge([*planes]) if 1 < len(planes) <= 4 else planes.transpose(1, 2, 0)
