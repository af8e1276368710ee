"""Align two pictures of one board with no hints, or say why not. docs/alignment.md has the method."""

from collections.abc import Iterator

import numpy as np

from fusion.align.check import advantage
from fusion.align.geometry import distance
from fusion.align.keypoints import matched_keypoints
from fusion.align.refine import Fit, Ladder, is_plausible
from fusion.align.result import Alignment
from fusion.align.search import any_extent, any_turn, rivals, same_extent
from fusion.align.view import View
from fusion.align.warp import edge_to_edge
from fusion.io.raster import Raster

MIN_SIDE = 24
MIN_SCORE = 0.5
MIN_PATCHES = 12
MAX_ERROR = 0.8

_PROMISING = 0.25
_CONVINCING = 0.75


def find_alignment(moving: Raster, frame: Raster, guess: np.ndarray | None = None) -> Alignment:
    """The homography from `moving` to `frame`, with a verdict.

    `guess`, such as a fixed rig's matrix, is tried before any search and checked like any result.
    """
    fallback = edge_to_edge(moving.shape, frame.shape)
    views = []
    for raster in (moving, frame):
        if min(raster.shape[:2]) < MIN_SIDE:
            reason = f"{raster.name} is too small to align: a side is under {MIN_SIDE} px."
            return Alignment(fallback, False, 0.0, reason)
        views.append(View(raster))
        if len(views[-1].detail) < 10:
            return Alignment(fallback, False, 0.0, f"{raster.name} is blank: it shows no detail.")
    moving_view, frame_view = views

    best: tuple[Fit, Ladder, bool] | None = None
    for starts, is_guess in _starts(moving_view, frame_view, guess):
        for fit, ladder in _refined(moving_view, frame_view, starts):
            if best is None or _merit(fit) > _merit(best[0]):
                best = fit, ladder, is_guess
            if _merit(fit) >= _CONVINCING:
                break
        if best and _merit(best[0]) >= (MIN_SCORE if best[2] else _CONVINCING):
            break

    if best is None:
        return Alignment(fallback, False, 0.0, _NO_MATCH)
    fit, ladder, is_guess = best
    if _flaw(fit):
        return _verdict(fit, _flaw(fit))
    fit, is_ambiguous = _against_rivals(fit, ladder)
    return _verdict(fit, _AMBIGUOUS if is_ambiguous and not is_guess else _flaw(fit))


_NO_MATCH = (
    "No placement matches. The two may show different boards, or too little of the same one."
)
_AMBIGUOUS = "The pictures repeat themselves, and several placements match equally well."


def _starts(
    moving: View, frame: View, guess: np.ndarray | None
) -> Iterator[tuple[list[np.ndarray], bool]]:
    """Batches of rough homographies, the cheapest and likeliest first."""
    if guess is not None:
        yield [np.asarray(guess, float)], True
    for search in (same_extent, matched_keypoints, any_extent, any_turn):
        yield search(moving, frame), False


def _refined(moving: View, frame: View, starts: list[np.ndarray]) -> Iterator[tuple[Fit, Ladder]]:
    """Finish at once a start that convinces on the coarsest grid, and later the best of the rest."""
    waiting = []
    for start in starts:
        if not is_plausible(moving, frame, start):
            continue
        ladder = Ladder(moving, frame, start)
        share, rough = ladder.rough(start)
        if share < _CONVINCING:
            waiting.append((share, rough, ladder))
        elif fit := ladder.finish(rough):
            yield fit, ladder
    for share, rough, ladder in sorted(waiting, key=lambda entry: -entry[0])[:3]:
        if share >= _PROMISING and (fit := ladder.finish(rough)):
            yield fit, ladder


def _against_rivals(fit: Fit, ladder: Ladder) -> tuple[Fit, bool]:
    """The best of a fit and its look-alikes, and whether another is as good."""
    moving, frame = ladder.moving, ladder.frame
    for _ in range(4):
        tied, leader = False, fit
        for start in rivals(moving, frame, fit.homography):
            if not is_plausible(moving, frame, start):
                continue
            share, rough = ladder.rough(start)
            rival = ladder.finish(rough) if share >= _PROMISING else None
            if rival is None or rival.agreement.share < 0.8 * MIN_SCORE:
                continue
            if distance(rival.homography, leader.homography, moving.outline) < 3:
                continue
            outcome = advantage(leader.surfaces, rival.surfaces)
            if outcome < 0:
                leader = rival
            tied |= outcome == 0
        if leader is fit:
            return fit, tied
        fit = leader
    return fit, True


def _merit(fit: Fit) -> float:
    """The score, halved for a fit that would be refused so that any sound one outranks it."""
    return fit.agreement.share / (2.1 if _flaw(fit) else 1)


def _flaw(fit: Fit) -> str:
    if fit.agreement.share < MIN_SCORE:
        return (
            f"Only {fit.agreement.share:.0%} of the detail matches at the best placement, and "
            f"{MIN_SCORE:.0%} is needed. The two may show different boards."
        )
    if fit.agreement.patches < MIN_PATCHES:
        return "The pictures share too little detail to confirm a match."
    if fit.error > MAX_ERROR:
        return "The matching detail covers too little of the board to place its corners."
    return ""


def _verdict(fit: Fit, flaw: str) -> Alignment:
    return Alignment(fit.homography, not flaw, round(fit.agreement.share, 4), flaw)
