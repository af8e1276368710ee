"""`fusion export`: a run as one ONNX file, checked against PyTorch before it is written."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from fusion.inference.backends.onnx_runtime import (
    FORMAT_VERSION,
    ExportedNetwork,
    require_onnx,
    session,
)
from fusion.inference.backends.probing import measure_reach
from fusion.inference.backends.splitting import split
from fusion.inference.engine import Reach
from fusion.io.outputs import atomic, claimed, taken
from fusion.model.network import Network
from fusion.runs.record import Record, Run, open_run
from fusion.runs.restoring import restore_network
from registry import FusionError, load_plugin

TOLERANCE = 1e-3
"""Of the largest logit. Rounding alone stays a hundred times below it."""

LARGEST_INT8_LOSS = 0.01

_CHECKED_SIZES = ((1, 37, 90), (2, 128, 64), (1, 1, 3))


class Export(BaseModel):
    path: Path
    size_bytes: int
    difference: float
    """The largest from PyTorch's logits, as a share of the largest logit."""
    scores: dict[str, float] = {}
    """With int8, the headline score on the validation boards by precision."""


def export(
    run: str | Path | Run,
    out: str | Path,
    *,
    int8: bool = False,
    data: str | Path | None = None,
    plugins: Sequence[str | Path] = (),
    overwrite: bool = False,
) -> Export:
    """Write a run's network, with all that `predict` needs to know, as one .onnx file.

    `int8` calibrates on the training boards of `data`, by default the run's own store.
    """
    require_onnx()
    from onnx.helper import set_model_props

    from fusion.inference.backends.onnx_graph import assembled, trace_parts
    from fusion.inference.quantising import quantised, training_selection, validation_score

    out = Path(out)
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise FusionError(f"--out names a file that ends in .onnx, which {out} is not.")
    if out.exists() and not overwrite:
        raise taken(out)
    load_plugin(*plugins)
    run = open_run(run)
    if not run.record.task.is_tiled:
        raise FusionError(
            "Only networks that segment or detect are exported. Predict from the run."
        )
    selection = training_selection(run.record, data) if int8 else None
    network = restore_network(run)
    fronts, rest = split(network)
    levels = {name: front.level for name, front in fronts.items()}

    try:
        traced = trace_parts(fronts, rest, network.stride)
        model = assembled(*traced, levels, network.stride, network.cell)
        difference = _difference(model, network)
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise FusionError(
            f"The network of {run.folder} has a step that ONNX cannot express for every size "
            f"({cause}). Predict from the run's folder instead."
        ) from error
    if not difference <= TOLERANCE:
        raise FusionError(
            f"The export of {run.folder} differs from PyTorch by {difference:.2g} of the largest "
            "logit, so it was not written. Predict from the run's folder instead."
        )

    facts = _facts(run.record, network, measure_reach(rest, levels, network.stride, size=4))
    set_model_props(model, facts | {"precision": '"float32"'})
    scores = {}
    if selection:
        exact = ExportedNetwork(model)
        smaller = quantised(traced[1], exact, selection)
        model = assembled(traced[0], smaller, levels, network.stride, network.cell)
        set_model_props(model, facts | {"precision": '"int8"'})
        for engine in (exact, ExportedNetwork(model)):
            scores[engine.precision] = validation_score(engine, run.record, selection)
        if scores["int8"] < scores["float32"] - LARGEST_INT8_LOSS:
            raise FusionError(
                f"int8 lowers the validation score from {scores['float32']:.3f} to "
                f"{scores['int8']:.3f}, so nothing was written. Export without --int8."
            )

    with claimed(out), atomic(out) as partial:
        size = partial.write_bytes(model.SerializeToString())
    return Export(path=out, size_bytes=size, difference=difference, scores=scores)


def _facts(record: Record, network: Network, reach: Reach) -> dict[str, str]:
    modalities = network.modalities
    # An export travels, so it leaves out where the store was and which boards it held.
    source = record.source.model_copy(update={"path": "", "splits": {}})
    facts = {
        "format_version": FORMAT_VERSION,
        "classes": record.classes,
        "wavelengths": {name: modality.wavelengths for name, modality in modalities.items()},
        "scales": {name: int(modality.scale) for name, modality in modalities.items()},
        "means": {name: network.standardiser(name).mean.tolist() for name in modalities},
        "stride": network.stride,
        "cell": network.cell,
        "reach": reach.pixels,
        "window_pixels": reach.window_pixels,
        "record": record.model_copy(update={"source": source, "seen": []}).model_dump(mode="json"),
    }
    return {key: json.dumps(value) for key, value in facts.items()}


@torch.no_grad()
def _difference(model: Any, network: Network) -> float:
    """On values around the training mean, at other sizes than the graph was traced with."""
    runtime, generator = session(model, torch.get_num_threads()), torch.Generator().manual_seed(0)
    differences = []
    for count, rows, columns in _CHECKED_SIZES:
        inputs = {}
        for name, modality in network.modalities.items():
            scale, statistics = int(modality.scale), network.standardiser(name)
            shape = count, rows * scale, columns * scale, modality.channels
            noise = torch.randn(shape, generator=generator)
            inputs[name] = statistics.mean + statistics.variance.sqrt() * noise
        expected = network({name: values.movedim(3, 1) for name, values in inputs.items()}).numpy()
        (found,) = runtime.run(None, {name: values.numpy() for name, values in inputs.items()})
        differences.append(np.abs(found - expected).max() / np.abs(expected).max())
    return float(np.max(differences))
