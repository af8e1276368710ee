"""The aligner and its warp as PyTorch modules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from kornia.geometry.transform import get_perspective_transform
from torch import Tensor, nn

from fusion.alignment.aligner import find_alignment
from fusion.alignment.custom import Choice, CustomAligner
from fusion.alignment.distortion import Distortion
from fusion.alignment.geometry import corners, resizing, translation
from fusion.alignment.manual import as_alignment
from fusion.alignment.result import Alignment
from fusion.alignment.tensors import as_array, as_batch, warp_batch
from fusion.io.parallel import in_parallel
from fusion.io.raster import array_raster
from registry import FusionError


class Aligner(nn.Module):
    """Align batches of pictures with their frames, on the device that holds them.

    Args:
        scale: The result's pixels per frame pixel, along each axis.
        aligner: A registered aligner in place of the built-in search: its name, or a dictionary of
            its name and options.
    """

    def __init__(self, scale: int = 1, aligner: Choice | None = None) -> None:
        super().__init__()
        self.scale = scale
        self._custom = CustomAligner.of(aligner)

    def forward(self, moving: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
        """The moving pictures on their frames, and (b, rows, columns) where they saw the frames.

        Gradients reach `moving`. A pair that cannot be aligned is an error.

        Args:
            moving: (b, channels, rows, columns) pictures or cubes.
            frame: As many frames, of any size and number of channels.
        """
        return self.fit(moving, frame)(moving)

    def fit(self, moving: Tensor, frame: Tensor) -> "Warper":
        """The warp that aligns these pairs, as a module with parameters.

        Args:
            moving: (b, channels, rows, columns) pictures or cubes.
            frame: As many frames.
        """
        shape = as_batch(frame).shape[2:]
        return Warper(self.align(moving, frame), shape, self.scale).to(moving.device)

    def align(self, moving: Tensor, frame: Tensor) -> list[Alignment]:
        """Each pair's alignment, whether it is `ok` or not.

        Args:
            moving: (b, channels, rows, columns) pictures or cubes.
            frame: As many frames.
        """
        moving, frame = as_batch(moving), as_batch(frame)
        if len(moving) != len(frame):
            raise FusionError(f"There are {len(moving)} pictures and {len(frame)} frames.")

        def align_pair(index: int) -> Alignment:
            first, second = (array_raster(as_array(side[index, None])) for side in (moving, frame))
            found = find_alignment(first, second, custom=self._custom, device=str(moving.device))
            return replace(found, widths=(moving.shape[3], frame.shape[3]))

        return in_parallel(align_pair, range(len(moving)))


class Warper(nn.Module):
    """Warp pictures onto their frames, with gradients to the pictures and to the alignments.

    Each pair has the parameters `corners`, and `lens`, `lines` and `field` if its alignment has
    those terms. All are in pixels, so that one learning rate suits them.

    Args:
        alignments: An `Alignment` or a 3 × 3 matrix for each picture, or a list of one for all.
        shape: The frame's rows and columns.
        scale: The result's pixels per frame pixel, along each axis.
    """

    def __init__(self, alignments: Sequence[object], shape: Sequence[int], scale: int = 1) -> None:
        super().__init__()
        self.alignments = [as_alignment(one) for one in alignments]
        self.shape, self.scale = tuple(shape), scale
        self.pairs = nn.ModuleList(_Parameters(one, self.shape) for one in self.alignments)

    def forward(self, moving: Tensor) -> tuple[Tensor, Tensor]:
        """The pictures on their frames, and (b, rows, columns) where they saw the frames.

        Args:
            moving: (b, channels, rows, columns), of the size that was aligned.
        """
        moving = as_batch(moving)
        for alignment in self.alignments:
            alignment.check_fits(moving.shape[2:], self.shape, "the tensor")
        return warp_batch(moving, self._models(), self.shape, self.scale)

    def map_points(self, points: Tensor) -> Tensor:
        """Where pixel centres of the moving pictures lie on the frames, with gradients.

        Args:
            points: (b, n, 2) as (x, y).
        """
        with torch.autocast(points.device.type, enabled=False):
            models = self._models()
            pairs = zip(models * len(points) if len(models) == 1 else models, points, strict=True)
            return torch.stack([model.to_frame(own.to(model.matrix)) for model, own in pairs])

    def _models(self) -> list[Distortion]:
        return [pair() for pair in self.pairs]


class _Parameters(nn.Module):
    """One pair's model. `corners` move the frame's four corners, and start at 0."""

    matrix: Tensor
    to_unit: Tensor

    def __init__(self, alignment: Alignment, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._start = start = alignment.distortion or Distortion(alignment.homography)
        self.register_buffer("matrix", _tensor(start.matrix))
        to_unit = translation(-0.5, -0.5) @ resizing(2 / shape[1], 2 / shape[0])
        self.register_buffer("to_unit", _tensor(to_unit), persistent=False)

        self.corners = nn.Parameter(torch.zeros(4, 2))
        if start.lens:
            self.lens = nn.Parameter(_tensor(start.lens.coefficients * start.lens.radius))
        if start.lines:
            self.lines = nn.Parameter(_tensor(start.lines.values))
        if start.field:
            self.field = nn.Parameter(_tensor(start.field.values))

    def forward(self) -> Distortion:
        start, square = self._start, self.matrix.new_tensor(corners((2, 2)) - 0.5)
        with torch.autocast(square.device.type, enabled=False):
            moved = square + self.corners * self.to_unit.diagonal()[:2]
            correction = get_perspective_transform(square[None], moved[None])[0]
            matrix = self.to_unit.inverse() @ correction @ self.to_unit @ self.matrix

        lens = start.lens
        if lens:
            centre = matrix.new_tensor(lens.centre)
            lens = replace(lens, centre=centre, coefficients=self.lens / lens.radius)
        lines = replace(start.lines, values=self.lines) if start.lines else None
        field = replace(start.field, values=self.field) if start.field else None
        return Distortion(matrix, lens, lines, field)


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
