"""The one harness: answer for whole boards, compare with the truth, and pool."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import distributed

from fusion.data.selection import Selection
from fusion.data.view import View
from fusion.tasks.task import Learner, Scores


def score_boards(
    learner: Learner,
    selection: Selection,
    boards: Sequence[str],
    label_grids: Sequence[str | None] = (None,),
    view_of: Callable[[str], View] | None = None,
) -> list[Scores]:
    """Scores against the labels drawn on each of `label_grids`, from one prediction a board.

    In a distributed run each process takes its share of the boards, none twice, and all get the
    pooled result. `view_of` lets a probe change what the network is shown.
    """
    spread = distributed.is_initialized()
    rank, world = (distributed.get_rank(), distributed.get_world_size()) if spread else (0, 1)

    task, compared = learner.task, {}
    for board in boards[rank::world]:
        predicted = task.answer(learner, selection, board, view_of(board) if view_of else None)
        for region in selection.regions(board):
            truths = [task.truth(selection, region, grid) for grid in label_grids]
            compared[region] = [task.compare(predicted, truth) for truth in truths]

    if spread:
        shares: list[Any] = [None] * world
        distributed.all_gather_object(shares, compared)
        compared = {board: own for share in shares for board, own in share.items()}
    regions = [region for board in boards for region in selection.regions(board)]
    return [
        task.score({region: compared[region][index] for region in regions})
        for index in range(len(label_grids))
    ]
