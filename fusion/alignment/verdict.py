"""Whether a refined fit may be trusted, and if not, why."""

import numpy as np

from fusion.alignment.check import Evidence
from fusion.alignment.geometry import jacobian
from fusion.alignment.refine import Refined

MIN_SIGNIFICANCE = 7
"""Below this, nothing counts as a match. Unrelated pictures reach about 3 at the best placement."""
MAX_ERROR = 0.8

_MOST = 0.42
_BEYOND_ANY_SEARCH = 15
"""A search, with the fit that follows it, can reach some 10 ** 12 placements that differ."""
_MIDDLE_ALONE = 6

NO_MATCH = "No placement matches. The two may show different boards, or little of the same one."
AMBIGUOUS = "The pictures repeat themselves, and several placements match equally well."


def flaw(result: Refined) -> str:
    """Nothing, if the result is sound."""
    is_mirrored = np.linalg.det(jacobian(result.homography, result.middle)) < 0
    if doubt := doubt_about(result.evidence, is_mirrored):
        return doubt
    if result.error > MAX_ERROR:
        return "The matching detail covers too little of the board to place its corners."
    return ""


def doubt_about(evidence: Evidence, is_mirrored: bool = False) -> str:
    """Unlike sensors may share a small part of their detail, which is enough if it is no accident.

    But boards of one family share their outline, holes and headers, and the two sides of one board
    share their vias in mirror image. So a small part must include the middle, unmirrored.
    """
    share, significance = evidence.share, evidence.significance
    if significance >= MIN_SIGNIFICANCE and _assured(evidence) >= _MOST:
        return ""
    if significance < _BEYOND_ANY_SEARCH:
        return "Too little detail matches to rule out chance. The two may show different boards."
    middle = evidence.middle
    if middle.significance < _MIDDLE_ALONE or middle.share < share / 2:
        return (
            f"{share:.0%} of the detail matches, but too little of it in the middle. "
            "The two may show different boards of one family."
        )
    if is_mirrored:
        return (
            f"Only {share:.0%} of the detail matches, and in mirror image. "
            "The two may show the two sides of one board."
        )
    return ""


def _assured(evidence: Evidence) -> float:
    """The share, less what luck in a long search could add to so few patches."""
    return evidence.share - max(1.8 / np.sqrt(evidence.patches + 1) - 0.15, 0)
