"""What every way of aligning a pair returns."""

from dataclasses import dataclass

import numpy as np

from fusion.alignment.distortion import Distortion
from fusion.alignment.saved import SavedDistortion
from fusion.alignment.transform import Transform
from registry import FusionError


@dataclass(frozen=True, eq=False)
class Alignment:
    """How one picture lies on another, and whether to trust it.

    `homography` is 3 × 3, always finite and invertible, and maps the moving picture's pixel
    centres (x, y) to the frame's. When `ok` is false it is only the best attempt, fit for an
    overlay, and `reason` says what went wrong. `score` runs from 0 to 1.
    """

    homography: np.ndarray
    ok: bool
    score: float
    reason: str = ""
    widths: tuple[int, int] | None = None
    """Of the moving picture and the frame that it was measured on, if known."""
    distortion: Distortion | None = None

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
            "reason": self.reason,
            "widths": self.widths and [*self.widths],
            "distortion": distortion and distortion.model_dump(mode="json"),
        }
