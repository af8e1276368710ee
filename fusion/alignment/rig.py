"""Learn a fixed rig's lens once, from many samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusion.alignment.distortion import Lens
from fusion.alignment.ladder import Ladder
from fusion.alignment.refine import STRONGEST_LENS, Refiner
from fusion.alignment.result import Alignment
from fusion.alignment.view import View
from fusion.io.raster import Raster

Measurement = tuple[Lens, np.ndarray]
"""A lens, and the inverse covariance of its coefficients."""

_CLEAR = 4
"""Standard errors over the samples."""
_WEAKEST = 0.003
"""The share by which a lens must move the picture's corners to be worth keeping."""


def measure_lens(moving: Raster, frame: Raster, alignment: Alignment) -> Measurement:
    """The lens that one aligned pair suggests, whether or not it alone would call for one."""
    ladder = Ladder(View(moving), View(frame), alignment.homography)
    return Refiner(ladder.measure(alignment.homography)).lens(alignment.distortion)


def pooled_lens(measured: Sequence[Measurement]) -> Lens | None:
    """The mean lens, weighted by precision, if the samples agree that it bends the picture."""
    precisions = np.stack([precision for _, precision in measured])
    pulls = np.stack([precision @ lens.coefficients for lens, precision in measured])
    pooled = np.linalg.solve(precisions.sum(0), pulls.sum(0))
    if abs(pooled[:2].sum()) < _WEAKEST or np.abs(pooled).max() > STRONGEST_LENS:
        return None
    # How much of the pooled lens each sample shows. Of a real lens, every sample shows about all.
    shares = pulls @ pooled / (precisions @ pooled @ pooled)
    is_clear = shares.mean() > _CLEAR * shares.std(ddof=1) / np.sqrt(len(shares))
    return replace(measured[0][0], coefficients=pooled) if is_clear else None
