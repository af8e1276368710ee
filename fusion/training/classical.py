"""Fit a scikit-learn model to registered features, and leave a run folder like any other."""

import time
from pathlib import Path

import numpy as np
import torch

from fusion.inference.backends.scikit_learn import Describer
from fusion.io.console import note
from fusion.io.outputs import atomic
from fusion.model.estimators import as_bytes, make_estimator, size_of
from fusion.runs.folder import finish_run, start_run
from fusion.runs.record import ESTIMATOR, Outcome
from fusion.training.plan import Plan
from registry import FusionError


def fit_classical(plan: Plan, folder: Path) -> None:
    """The folder is touched only once the model is fitted, so a failure replaces nothing."""
    started, record, spec = time.perf_counter(), plan.record, plan.recipe.model.classical
    assert spec is not None
    estimator, describe = make_estimator(spec, plan.recipe.seed), Describer(record)
    table, labels, moments = _gathered(plan, describe)

    note(f"Fitting {spec.name} to {len(table):,} examples of {table.shape[1]:,} features.")
    try:
        estimator.fit(table, labels)
        estimator.predict(table[:1])
    except (ValueError, TypeError) as error:
        raise FusionError(f"The classical model {spec.name!r} cannot be fitted. {error}") from None
    content = as_bytes(estimator)
    row = {"step": 1, "seconds": round(time.perf_counter() - started, 2)}

    start_run(folder, record, keep_checkpoint=False)
    with atomic(folder / ESTIMATOR, durable=True) as partial:
        partial.write_bytes(content)
    outcome = Outcome(
        steps=1,
        best_step=1,
        seconds=row["seconds"],
        parameters=size_of(content),
        signature=describe.signature().tolist(),
    )
    finish_run(folder, record, outcome, moments, [row])


def _gathered(
    plan: Plan, describe: Describer
) -> tuple[np.ndarray, np.ndarray, dict[str, torch.Tensor]]:
    """The features, their labels, and each modality's mean and variance by channel."""
    tables, labels, middles = [], [], []
    for windows, gains, own in plan.record.task.examples(plan.selection()):
        tables.append(describe(windows, gains))
        labels.append(own)
        middles.append(
            {
                n: w[:, w.shape[1] // 2, w.shape[2] // 2] * np.float32(gains[n])
                for n, w in windows.items()
            }
        )
    if not tables:
        raise FusionError("The training samples have nothing labelled that every camera saw.")
    pixels = {n: torch.from_numpy(np.vstack([own[n] for own in middles])) for n in middles[0]}
    moments = {n: torch.stack([own.mean(0), own.var(0, correction=0)]) for n, own in pixels.items()}
    return np.vstack(tables), np.concatenate(labels), moments
