"""What W&B is shown of a finished run: scores, tables, the confusion matrix and overlays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.runs.record import ESTIMATOR, RECORD, WEIGHTS, Evaluation, Run
from fusion.store.reader import Store
from fusion.tasks.task import Learner, Task
from fusion.tracking.pictures import board_picture

OVERLAID_SAMPLES = 4
PICTURE_SIDE = 512


def log_results(logger: Any, run: Run, store: Store) -> None:
    """Log a finished run's scores, tables and overlays to the client's run, `logger`."""
    task = run.record.task
    scored = {split: scores for split in ("val", "test") if (scores := run.scores(split))}
    logger.summary.update(
        {"parameters": run.outcome.parameters, "best_step": run.outcome.best_step}
    )
    for split, scores in scored.items():
        logger.log({f"{split}/{key}": value for key, value in _figures(task, scores).items()})
    if scored:
        split = list(scored)[-1]
        selection = Selection(store, run.recipe.data)
        samples = selection.splits[split][:OVERLAID_SAMPLES]
        logger.log({f"{split}/overlays": overlays(restore(run), selection, samples)})


def upload_run(logger: Any, run: Run) -> None:
    """The files that `fusion predict` needs."""
    import wandb

    artifact = wandb.Artifact(f"run-{run.record.identity}", "model")
    for name in filter(lambda name: (run.folder / name).exists(), (RECORD, WEIGHTS, ESTIMATOR)):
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


def overlays(model: Learner, selection: Selection, samples: Sequence[str]) -> list[Any]:
    """A `wandb.Image` of each sample, with the model's prediction and the truth as layers."""
    import wandb

    task, images = model.task, []
    for sample in samples:
        picture = board_picture(selection, sample, PICTURE_SIDE)
        found, truth = task.answer(model, selection, sample), task.truth(selection, sample)
        shape, layers = selection.view(sample).scene.shape, dict[str, Any]()
        for key, answer in (("prediction", found), ("truth", truth)):
            kind, layer = task.drawing.wandb_layer(answer, shape, picture.shape[:2])
            layers.setdefault(kind, {})[key] = layer
        images.append(wandb.Image(picture, caption=sample, file_type="jpg", **layers))
    return images
