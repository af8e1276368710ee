"""Predict whole samples of a store, and score them."""

from collections.abc import Callable, Sequence

from torch import distributed

from fusion.data.selection import Selection
from fusion.data.view import View
from fusion.tasks.metrics import SampleMetrics
from fusion.tasks.scores import Scores
from fusion.tasks.task import Learner


def score_boards(
    learner: Learner,
    selection: Selection,
    boards: Sequence[str],
    label_grids: Sequence[str | None] = (None,),
    view_of: Callable[[str], View] | None = None,
) -> list[Scores]:
    """Scores against the labels drawn on each of `label_grids`, from one prediction a sample.

    In a distributed run each process takes its share of the samples, and all get the pooled result.
    `view_of` lets a probe change what the model is shown.
    """
    spread = distributed.is_initialized()
    rank, world = (distributed.get_rank(), distributed.get_world_size()) if spread else (0, 1)

    task = learner.task
    collections = [SampleMetrics(task) for _ in label_grids]
    for board in boards[rank::world]:
        predicted = task.answer(learner, selection, board, view_of(board) if view_of else None)
        for region in selection.regions(board):
            for metrics, grid in zip(collections, label_grids, strict=True):
                metrics.update(region, predicted, task.truth(selection, region, grid))
    return [metrics.compute() for metrics in collections]
