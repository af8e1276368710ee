"""Align two pictures of one board with no hints, or say why not. See docs/alignment.md."""

from collections.abc import Iterator

import numpy as np

from fusion.alignment.check import advantage
from fusion.alignment.geometry import distance, edge_to_edge
from fusion.alignment.keypoints import matched_keypoints
from fusion.alignment.overlap import is_plausible
from fusion.alignment.refine import Fit, Ladder
from fusion.alignment.result import Alignment
from fusion.alignment.search import any_extent, any_turn, rivals, same_extent
from fusion.alignment.view import View
from fusion.io.raster import Raster

MIN_SIDE = 24
MIN_SCORE = 0.42
MIN_PATCHES = 8
MAX_ERROR = 0.8

_PROMISING = 0.25
_CONVINCING = 0.62

_NO_MATCH = "No placement matches. The two may show different boards, or little of the same one."
_AMBIGUOUS = "The pictures repeat themselves, and several placements match equally well."


def find_alignment(moving: Raster, frame: Raster, guess: np.ndarray | None = None) -> Alignment:
    """The homography from `moving` to `frame`, with a verdict.

    `guess`, such as a fixed rig's matrix, is tried before any search and checked like any result.
    It also decides between placements that match equally well.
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

    if guess is not None:
        for fit in _refined(moving_view, frame_view, [np.asarray(guess, float)]):
            if not _flaw(fit):
                winner, is_tied = _against_rivals(fit)
                return _verdict(winner, is_tied and winner is not fit)

    found = _search(moving_view, frame_view)
    if found is None:
        return Alignment(fallback, False, 0.0, _NO_MATCH)
    return _verdict(found, False) if _flaw(found) else _verdict(*_against_rivals(found))


def _search(moving: View, frame: View) -> Fit | None:
    """Try the cheapest and likeliest searches first, and stop at a fit that convinces."""
    fits = []
    for search in (same_extent, matched_keypoints, any_extent, any_turn):
        for fit in _refined(moving, frame, search(moving, frame)):
            if fit.agreement.share >= _CONVINCING and not _flaw(fit):
                return fit
            fits.append(fit)
    return max(fits, key=lambda fit: (not _flaw(fit), _assured(fit)), default=None)


def _refined(moving: View, frame: View, starts: list[np.ndarray]) -> Iterator[Fit]:
    """Finish at once a start that convinces on the coarsest grid, then the best of the rest."""
    waiting = []
    for start in starts:
        if not is_plausible(moving, frame, start):
            continue
        ladder = Ladder(moving, frame, start)
        share, rough = ladder.rough(start)
        if share < _CONVINCING:
            waiting.append((share, rough))
        elif fit := ladder.finish(rough):
            yield fit
    for share, rough in sorted(waiting, key=lambda entry: -entry[0])[:3]:
        if share >= _PROMISING and (fit := Ladder(moving, frame, rough).finish(rough)):
            yield fit


def _against_rivals(fit: Fit) -> tuple[Fit, bool]:
    """The best of a fit and its look-alikes, and whether another is as good."""
    ladder = fit.ladder
    moving, frame = ladder.moving, ladder.frame
    for _ in range(4):
        leader, is_tied = fit, False
        for start in rivals(moving, frame, fit.homography):
            if not is_plausible(moving, frame, start):
                continue
            share, rough = ladder.rough(start)
            rival = ladder.finish(rough) if share >= _PROMISING else None
            if rival is None or rival.agreement.share < 0.8 * MIN_SCORE:
                continue
            if (
                distance(rival.homography, leader.homography, moving.outline)
                < ladder.patch_side / 4
            ):
                continue
            outcome = advantage(leader.surfaces, rival.surfaces)
            leader = rival if outcome < 0 else leader
            is_tied |= outcome == 0
        if leader is fit:
            return fit, is_tied
        # The winner may cover another part of the frame, so it gets grids of its own.
        ladder = Ladder(moving, frame, leader.homography)
        if not (refitted := ladder.finish(leader.homography)):
            return leader, True
        fit = refitted
    return fit, True


def _assured(fit: Fit) -> float:
    """The score, less what luck in a long search could add to so few patches."""
    return fit.agreement.share - max(1.8 / np.sqrt(fit.agreement.patches + 1) - 0.15, 0)


def _flaw(fit: Fit) -> str:
    if fit.agreement.share < MIN_SCORE:
        return (
            f"Only {fit.agreement.share:.0%} of the detail matches at the best placement, and "
            f"{MIN_SCORE:.0%} is needed. The two may show different boards."
        )
    if fit.agreement.patches < MIN_PATCHES or _assured(fit) < MIN_SCORE:
        return "Too little detail matches to rule out chance. The two may show different boards."
    if fit.error > MAX_ERROR:
        return "The matching detail covers too little of the board to place its corners."
    return ""


def _verdict(fit: Fit, is_tied: bool) -> Alignment:
    flaw = _flaw(fit) or (_AMBIGUOUS if is_tied else "")
    return Alignment(fit.homography, not flaw, round(fit.agreement.share, 4), flaw)
