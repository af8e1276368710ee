"""What every way of aligning a pair returns."""

from dataclasses import dataclass

import numpy as np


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

    def as_json(self) -> dict[str, object]:
        return {
            "version": 1,
            "homography": self.homography.tolist(),
            "ok": self.ok,
            "score": self.score,
            "reason": self.reason,
        }
