"""The conformance check of a task. Those of other plug-ins are in `registry.testing`."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from fusion.inference.predictor import load
from fusion.inference.restoring import restore
from fusion.recipe.loading import Overrides, changed, load_recipe
from fusion.recipe.schema import Recipe
from fusion.runs.record import Run
from fusion.store.files import Inputs
from fusion.store.reader import Store, open_store
from fusion.tasks.metrics import SampleMetrics
from fusion.training.evaluate import selection_for
from fusion.training.train import train
from registry.testing.subjects import reported

BRIEFLY = {"model.pretrained": False, "train.steps": 2, "train.batch": 2}


def check_task(
    recipe: str | Path | Recipe,
    data: str | Path | Store,
    overrides: Overrides = (),
    inputs: Inputs | None = None,
    plugins: Sequence[str | Path] = (),
) -> None:
    """Train a recipe for two steps, and check all that its task hands to the rest of the engine.

    A fault raises an `AssertionError` that says what to change.

    Args:
        recipe: A recipe that names the task.
        data: A store with its targets, and with validation samples.
        overrides: Changes to the recipe, as for `fusion.train`.
        inputs: One sample's files by modality. With them, `fusion predict` is checked too.
        plugins: Files to load first.
    """
    store, brief = open_store(data), changed(load_recipe(recipe, overrides), BRIEFLY, "The check")
    with TemporaryDirectory() as folder, reported():
        run = train(brief, store, Path(folder, "run"), plugins=plugins)
        _check_training(run, store)
        _check_answers(run, store)
        if inputs:
            _check_result(run, inputs, Path(folder, "result"))


def _check_training(run: Run, store: Store) -> None:
    task, selection = run.record.task, selection_for(run, store, "val")
    network = task.network(run.record.modalities, download=False)
    crops = task.crops(selection, [], network.cell)
    batch, again = crops[1].real(), task.crops(selection, [], network.cell)[1].real()
    assert torch.equal(batch.labels.nan_to_num(), again.labels.nan_to_num()), (
        "The task's crops must depend on the seed and the step alone, or no run can resume."
    )

    # Unknown pixels may be missing from a short run's crops.
    labels = batch.labels.clone()
    if task.is_dense and labels.is_floating_point():
        labels[..., 0, 0] = torch.nan
    outputs = network(batch.inputs)
    terms = task.loss(crops.class_counts)(outputs, labels)
    loss: Any = sum(terms.values()) if isinstance(terms, dict) else terms
    assert loss.ndim == 0, f"The task's loss must be one number, not {tuple(loss.shape)}."
    (gradient,) = torch.autograd.grad(loss, outputs)
    assert loss.isfinite() and gradient.isfinite().all(), (
        "The task's loss or its gradient is not finite. Leave out the labels that are NaN first."
    )
    assert gradient.any(), "The task's loss does not depend on the network's output."


def _check_answers(run: Run, store: Store) -> None:
    model, selection = restore(run, "cpu"), selection_for(run, store, "val")
    task, scores = model.task, run.scores("val")
    assert scores is not None, "The store needs validation samples."
    metrics, samples = SampleMetrics(task), list(scores.per_board)
    metrics.higher_is_better(task.headline)
    (pooled,) = metrics.resampled(scores, task.headline, samples, np.ones((1, len(samples))))
    stored = scores.figures()[task.headline]
    assert stored is not None and np.isclose(pooled, stored), (
        f"{task.headline} is {stored}, but {pooled} when it is pooled from each sample's."
    )

    sample = selection.boards("val")[0]
    truth, shape = task.truth(selection, sample), selection.valid(sample).shape
    picture = np.zeros((30, 40, 3), np.uint8)
    for answer in (task.answer(model, selection, sample), truth):
        drawn = task.drawing.painted(picture, answer, truth, (shape[0], shape[1]))
        assert (drawn.shape, drawn.dtype) == (picture.shape, picture.dtype), (
            "The task's drawing must return a uint8 picture of the size that it is given."
        )


def _check_result(run: Run, inputs: Inputs, folder: Path) -> None:
    result = load(run).predict(inputs)
    folder.mkdir()
    result.write(folder)
    declared = {path for pattern in result.files for path in folder.glob(pattern)}
    others = sorted(path.name for path in {*folder.iterdir()} - declared)
    assert not others, f"The task's result writes {', '.join(others)}, which its `files` lack."
    assert result.summary(), "The task's result must have a row in its summary."
