"""`fusion evaluate`: score a run on whole boards of a store."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.io.outputs import write_text
from fusion.recipe.binding import bind
from fusion.recipe.loading import changed
from fusion.runs.leaks import refuse_leak
from fusion.runs.record import METRICS, SCORES, Evaluation, Run, evaluation_of, open_run
from fusion.store.reader import Store, open_store
from fusion.training.scoring import score_boards
from registry import FusionError, load_plugin

WAVELENGTH_TOLERANCE = 1.0
STATES: Any = {"metric_states": True, "other_labels": {"__all__": {"metric_states"}}}
"""What only a study needs of the scores."""


def evaluate(
    run: str | Path | Run,
    data: str | Path | Store | None = None,
    split: str = "test",
    *,
    plugins: Sequence[str | Path] = (),
) -> Evaluation:
    """Score a run and write RUN/metrics.json. Without `data`, on the store it was trained on."""
    load_plugin(*plugins)
    run = open_run(run)
    labeller = restore(run)
    selection = selection_for(run, data, split)
    store, boards = selection.store, selection.boards(split)
    own_store = store.fingerprint == run.record.source.fingerprint

    main = selection.labels_drawn_on
    comparable = labeller.task.is_tiled and all(store.aligned(board) for board in boards)
    others = [
        grid for grid in store.label_grids(selection.data.labels) if grid != main and comparable
    ]
    scores, *rest = score_boards(labeller, selection, boards, [main, *others])
    evaluation = evaluation_of(run.recipe.task)(
        **dict(scores),
        run=run.record.identity,
        split=split,
        store_fingerprint=store.fingerprint,
        simulated=store.simulated,
        label_set=selection.data.labels,
        labels_drawn_on=main,
        caveat=_caveat(run, selection),
        other_labels=dict(zip(others, rest, strict=True)),
    )
    write_text(run.folder / METRICS, evaluation.model_dump_json(indent=1, exclude=STATES))
    if own_store:
        write_text(run.folder / SCORES / f"{split}.json", evaluation.model_dump_json(indent=1))
    return evaluation


def _caveat(run: Run, selection: Selection) -> str | None:
    if selection.test_marks().isdisjoint(run.record.seen):
        return selection.caveat
    return selection.caveat or "Pretraining saw the test samples, though not their labels."


def selection_for(run: Run, data: str | Path | Store | None, split: str) -> Selection:
    """A store as the run's recipe sees it, once it is sure that the run can be scored there."""
    selection = _selection(run, data)
    if split == "test":
        refuse_leak(run, selection)
    return selection


def _selection(run: Run, data: str | Path | Store | None) -> Selection:
    source = run.record.source
    if data is None and not Path(source.path).is_file():
        raise FusionError(f"The run's store is no longer at {source.path}. Name it with --data.")
    store = open_store(data or source.path)
    if store.fingerprint == source.fingerprint:
        return Selection(store, run.recipe.data)
    if data is None:
        raise FusionError(
            f"{source.path} has changed since the run was trained. "
            "To score on it as it is now, name it with --data."
        )
    if (classes := run.record.task.classes_in(store, run.recipe)) != run.record.classes:
        raise FusionError(
            f"The run knows the classes {', '.join(run.record.classes)}, but {store.path} has "
            f"{', '.join(classes)}. They must be the same, in the same order."
        )

    # Another store has its own splits and label sets, and folds belong to the first.
    own = run.recipe.data
    settings = {
        "folds": None,
        "per_class": own.per_class if store.is_scene else None,
        "split": own.split if own.split in store.split_sets else None,
        "labels": own.labels if len(store.label_sets) > 1 else None,
    }
    plain = {"data": settings, "train": {"loss": "dice", "augment": None}}
    selection = Selection(store, bind(changed(run.recipe, plain, "The run"), store).data)
    _check_inputs(run, selection)
    return selection


def _check_inputs(run: Run, selection: Selection) -> None:
    for name, trained in run.record.modalities.items():
        given = selection.modalities.get(name)
        same = given is not None and given.channels == trained.channels
        if same and given and given.wavelengths and trained.wavelengths:
            same = np.allclose(given.wavelengths, trained.wavelengths, 0, WAVELENGTH_TOLERANCE)
        if not same:
            raise FusionError(
                f"{selection.store.path} has no {name!r} with the {trained.channels} bands that "
                "the run was trained on. `fusion predict` resamples another camera's files."
            )
        low, high = run.record.preparation.modalities[name].levels
        least, most = selection.store.preparation.modalities[name].levels
        if least > 10 * high or most < low / 10:
            raise FusionError(
                f"Values of {name!r} are about {most:.3g} in {selection.store.path}, but were "
                f"about {high:.3g} in training. Prepare both with the same scale and calibration."
            )
