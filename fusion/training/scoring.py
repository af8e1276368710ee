"""The one harness: label whole boards and pool their confusion matrices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import distributed

from fusion.data.selection import Selection
from fusion.data.view import View
from fusion.inference.labeller import Labeller
from fusion.tasks.scores import SegmentScores


def score_boards(
    labeller: Labeller,
    selection: Selection,
    boards: Sequence[str],
    label_grids: Sequence[str | None] = (None,),
    view_of: Callable[[str], View] | None = None,
) -> list[SegmentScores]:
    """Scores against the labels drawn on each of `label_grids`, from one prediction a board.

    In a distributed run each process takes its share of the boards, none twice, and all get the
    pooled result. `view_of` lets a probe change what the network is shown.
    """
    spread = distributed.is_initialized()
    rank, world = (distributed.get_rank(), distributed.get_world_size()) if spread else (0, 1)

    matrices: dict[str, list[np.ndarray]] = {}
    for board in boards[rank::world]:
        predicted = labeller.labels((view_of or selection.view)(board))
        truths = [selection.labels(board, grid) for grid in label_grids]
        matrices[board] = [labeller.task.compare(predicted, truth) for truth in truths]

    if spread:
        shares: list[Any] = [None] * world
        distributed.all_gather_object(shares, matrices)
        matrices = {board: own for share in shares for board, own in share.items()}
    return [
        labeller.task.score({board: matrices[board][index] for board in boards})
        for index in range(len(label_grids))
    ]
