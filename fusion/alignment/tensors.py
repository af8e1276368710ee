"""Tensors in and out of the aligner, and a warp of whole batches that carries gradients."""

from collections.abc import Sequence

import numpy as np
import torch
from kornia.filters import gaussian_blur2d
from torch import Tensor
from torch.nn import functional

from fusion.alignment.distortion import Distortion
from fusion.alignment.geometry import antialias_sigma, footprint, inverse
from fusion.alignment.resampling import resample
from fusion.alignment.transform import LATTICE_STEP, Lattice
from registry import FusionError
from registry.contract import PICTURE_CHANNELS

_FAR_OUTSIDE = 1e4


def has_channels_last(shape: Sequence[int]) -> bool:
    """Tensors have their channels first, but one of (rows, columns, 3) can only be a picture."""
    return len(shape) == 3 and shape[2] <= PICTURE_CHANNELS < shape[0]


def as_batch(picture: Tensor) -> Tensor:
    """(b, c, h, w) from that, (c, h, w) or (h, w)."""
    if not 2 <= picture.ndim <= 4 or not picture.numel():
        raise FusionError(
            f"The tensor has shape {tuple(picture.shape)}. Give (channels, rows, columns), "
            "or a batch of those."
        )
    if has_channels_last(picture.shape):
        picture = picture.movedim(2, 0)
    return picture[(None,) * (4 - picture.ndim)]


def as_array(picture: Tensor) -> np.ndarray:
    """(rows, columns, channels) from one picture."""
    batch = as_batch(picture).detach()
    if len(batch) > 1:
        raise FusionError(
            f"The tensor holds {len(batch)} pictures, and this takes one. "
            "`fusion.Aligner` takes a batch."
        )
    batch = batch.float() if batch.is_floating_point() else batch
    return batch[0].movedim(0, 2).cpu().numpy()


def warp_batch(
    pictures: Tensor, models: Sequence[Distortion], shape: Sequence[int], scale: int
) -> tuple[Tensor, Tensor]:
    """Pictures on a frame of this `shape`, and (b, rows, columns) where they saw it.

    `models` hold tensors. There is one for each picture, or one for all.
    """
    if len(models) not in (1, len(pictures)):
        raise FusionError(f"There are {len(pictures)} pictures for {len(models)} alignments.")
    size = tuple(pictures.shape[2:])
    matrices = [model.matrix.detach().cpu().double().numpy() for model in models]
    exact = pictures.to(torch.promote_types(pictures.dtype, torch.float32))

    # Half precision would move points by whole pixels.
    with torch.autocast(pictures.device.type, enabled=False):
        pairs = zip(models, matrices, strict=True)
        places = torch.stack([_places(*pair, size, shape, scale) for pair in pairs]).to(exact)
        spans = np.array([footprint(matrix, size) / scale for matrix in matrices])
        blurred = _antialiased(exact, spans.clip(1, size[::-1]))
        warped = resample(blurred, places[:, 0], places[:, 1])

    outside = (places.detach().abs().amax(1, keepdim=True) > 1 + 1e-6).float()
    seen = functional.max_pool2d(outside, scale) == 0
    warped = warped.where(seen.repeat_interleave(scale, 2).repeat_interleave(scale, 3), 0)
    warped = warped if pictures.is_floating_point() else warped.round()
    return warped.to(pictures.dtype), seen[:, 0].expand(len(pictures), -1, -1)


def _places(
    model: Distortion, matrix: np.ndarray, size: tuple[int, ...], shape: Sequence[int], scale: int
) -> Tensor:
    """(2, rows, columns): where each pixel lies in the picture, from −1 to 1."""
    rows, columns, step = shape[0] * scale, shape[1] * scale, LATTICE_STEP * scale
    lattice = Lattice((slice(0, rows), slice(0, columns)), step)
    points = (lattice.points + 0.5) / scale - 0.5
    depth = inverse(matrix, size)[2]
    is_in_front = torch.as_tensor(points @ depth[:2] + depth[2] > 0, device=model.matrix.device)

    places = model.to_moving(model.matrix.new_tensor(points))
    unit = ((2 * places + 1) / places.new_tensor(size[::-1]) - 1).T.where(is_in_front, _FAR_OUTSIDE)
    nodes = unit.reshape(1, 2, *lattice.shape)
    dense = functional.interpolate(nodes, scale_factor=step, mode="bilinear")
    return dense[0, :, step : step + rows, step : step + columns]


def _antialiased(pictures: Tensor, spans: np.ndarray) -> Tensor:
    sigmas = antialias_sigma(spans)[:, ::-1]
    down, across = (2 * np.round(2.5 * sigmas.max(0)).astype(int) + 1).tolist()
    if down == across == 1:
        return pictures
    sigma = pictures.new_tensor(sigmas.clip(1e-3)).expand(len(pictures), 2)
    return gaussian_blur2d(pictures.contiguous(), (down, across), sigma, "replicate")
