"""What every way of aligning a pair returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusion.alignment.distortion import Distortion
from fusion.alignment.saved import SavedDistortion
from fusion.alignment.transform import Transform
from registry import FusionError

CONTRADICTED = "The pictures match"
"""Begins the reason of a given alignment for which the pictures show a better one."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """How one picture lies on another, and whether to trust it.

    Args:
        homography: 3 × 3, from the moving picture's pixel centres (x, y) to the frame's. With a
            `distortion`, it is the homography that comes closest to the whole model.
        ok: Whether it passed every check. If not, it is only the best attempt, fit for an overlay.
        score: The share of the detail that lies where it says, from 0 (chance) to 1.
        reason: Why it is not `ok`, or where it came from.
        widths: Of the moving picture and the frame that it was measured on, if known.
        distortion: The whole model, if the pair has more than a homography.
        significance: Chance gives as much agreement at most once in ten to this power.
    """

    homography: np.ndarray
    ok: bool
    score: float
    reason: str = ""
    widths: tuple[int, int] | None = None
    distortion: Distortion | None = None
    significance: float | None = None

    def map_points(self, points: Any) -> Any:
        """Where pixel centres of the moving picture lie on the frame, by the whole model.

        Args:
            points: (n, 2) as (x, y). A tensor gives a tensor, and anything else an array.
        """
        is_tensor = hasattr(points, "detach")
        spots = np.array(points.tolist() if is_tensor else points, float)
        if spots.size and spots.shape[-1:] != (2,):
            raise FusionError(f"The points have shape {spots.shape}. Give (n, 2), as (x, y).")
        mapped = self.transform.forward(spots.reshape(-1, 2)).reshape(spots.shape)
        return (points * 1.0).new_tensor(mapped) if is_tensor else mapped

    @property
    def transform(self) -> Transform:
        return Transform.of(self.homography, self.distortion)

    @property
    def saved_distortion(self) -> SavedDistortion | None:
        return SavedDistortion.of(self.distortion) if self.distortion else None

    def check_fits(self, moving: tuple[int, ...], frame: tuple[int, ...], name: str) -> None:
        """A camera's lines may vary between scans, but another width means other pixels."""
        if self.widths not in (None, (moving[1], frame[1])):
            raise FusionError(
                f"The alignment for {name} was measured on pictures {self.widths} pixels wide, "
                f"but these are {(moving[1], frame[1])}. Leave it out, or run `fusion align` again."
            )

    def as_json(self) -> dict[str, object]:
        distortion = self.saved_distortion
        return {
            "version": 1,
            "homography": self.homography.tolist(),
            "ok": self.ok,
            "score": self.score,
            "significance": self.significance,
            "reason": self.reason,
            "widths": self.widths and [*self.widths],
            "distortion": distortion and distortion.model_dump(mode="json"),
        }
