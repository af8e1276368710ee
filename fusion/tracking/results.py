"""What W&B is shown of a finished run: scores, tables, the confusion matrix and overlays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.runs.record import ESTIMATOR, RECORD, WEIGHTS, Evaluation, Run
from fusion.store.reader import Store
from fusion.tasks.task import Task
from fusion.tracking.pictures import board_picture

OVERLAID_BOARDS = 4
PICTURE_SIDE = 512


def log_results(logger: Any, run: Run, store: Store) -> None:
    task = run.record.task
    scored = {split: scores for split in ("val", "test") if (scores := run.scores(split))}
    logger.summary.update(
        {"parameters": run.outcome.parameters, "best_step": run.outcome.best_step}
    )
    for split, scores in scored.items():
        logger.log({f"{split}/{key}": value for key, value in _figures(task, scores).items()})
    if scored:
        split = list(scored)[-1]
        logger.log({f"{split}/overlays": _overlays(run, store, list(scored[split].per_board))})


def upload_run(logger: Any, run: Run) -> None:
    """The files that `fusion predict` needs."""
    import wandb

    artifact = wandb.Artifact(f"run-{run.record.identity}", "model")
    for name in (RECORD, WEIGHTS, *([ESTIMATOR] if run.recipe.model.classical else [])):
        artifact.add_file(str(run.folder / name))
    logger.log_artifact(artifact)


def _figures(task: Task, scores: Evaluation) -> dict[str, Any]:
    import wandb

    by_metric = scores.class_figures()
    rows = [[name, *(own[name] for own in by_metric.values())] for name in task.classes]
    figures: dict[str, Any] = {k: v for k, v in scores.figures().items() if v is not None}
    figures["classes"] = wandb.Table(columns=["class", *by_metric], data=rows)
    if scores.confusion is not None:
        # wandb.plot.confusion_matrix wants every pixel, so its chart is filled from the counts.
        columns = ["Actual", "Predicted", "nPredictions"]
        cells = [
            [task.classes[true], task.classes[found], int(count)]
            for (true, found), count in np.ndenumerate(scores.confusion)
        ]
        figures["confusion"] = wandb.plot_table(
            "wandb/confusion_matrix/v1",
            wandb.Table(columns=[*columns], data=cells),
            {name: name for name in columns},
            {"title": f"Confusion on {scores.split}"},
        )
    return figures


def _overlays(run: Run, store: Store, boards: Sequence[str]) -> list[Any]:
    import wandb

    labeller, selection = restore(run), Selection(store, run.recipe.data)
    task, images = labeller.task, []
    for board in boards[:OVERLAID_BOARDS]:
        picture = board_picture(selection, board, PICTURE_SIDE)
        found, truth = task.answer(labeller, selection, board), task.truth(selection, board)
        shape, layers = selection.view(board).scene.shape, dict[str, Any]()
        for key, answer in (("prediction", found), ("truth", truth)):
            kind, layer = task.drawing.wandb_layer(answer, shape, picture.shape[:2])
            layers.setdefault(kind, {})[key] = layer
        images.append(wandb.Image(picture, caption=board, file_type="jpg", **layers))
    return images
