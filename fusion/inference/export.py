"""`fusion export`: a run as one ONNX file, checked against PyTorch before it is written."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from fusion.data.selection import Selection
from fusion.inference.backends.onnx_runtime import (
    FORMAT_VERSION,
    ExportedNetwork,
    require_onnx,
    session,
)
from fusion.inference.backends.probing import measure_reach
from fusion.inference.backends.splitting import Front, Rest, split
from fusion.inference.engine import Reach
from fusion.inference.model import TrainedModel
from fusion.io.outputs import atomic, claimed, taken
from fusion.model.network import Network
from fusion.runs.record import Record, Run, open_run
from fusion.runs.restoring import restore_network
from registry import FusionError, load_plugin

TOLERANCE = 1e-3
"""Of the largest logit. Rounding alone stays a hundred times below it."""

LARGEST_INT8_LOSS = 0.01

_CHECKED_SIZES = ((1, 37, 90), (2, 128, 64), (1, 1, 3), (1, 161, 230))
_KNOWN_CODE = ("torch", "timm", "einops", "registry", "fusion")


class Export(BaseModel):
    path: Path
    size_bytes: int
    difference: float
    """The largest from PyTorch's logits, as a share of the largest logit."""
    scores: dict[str, float] = {}
    """With int8, the headline score on the validation samples by precision."""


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

    Args:
        run: A finished run of a network, or its folder.
        out: The file to write.
        int8: Quantise the layers after the stems, if that keeps the validation score.
        data: The store that `int8` calibrates on, if the run's own has moved.
        plugins: Python files that register the run's plug-ins.
        overwrite: Replace a file that is at `out`.
    """
    require_onnx()
    from onnx.helper import set_model_props

    from fusion.inference.backends.onnx_graph import assembled
    from fusion.inference.quantising import quantised, training_selection

    out = Path(out)
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise FusionError(f"--out names a file that ends in .onnx, which {out} is not.")
    if out.exists() and not overwrite:
        raise taken(out)
    load_plugin(*plugins)
    run = open_run(run)
    selection = training_selection(run.record, data) if int8 else None
    network = restore_network(run)
    fronts, rest = split(network)
    levels = {name: front.level for name, front in fronts.items()}

    traced, model, difference = _checked_graph(run, network, fronts, rest)

    facts = _facts(run.record, network, measure_reach(rest, levels, network.stride, size=4))
    set_model_props(model, facts | {"precision": '"float32"'})
    scores = {}
    if selection:
        exact = ExportedNetwork(model)
        smaller = quantised(traced[1], exact, selection)
        model = assembled(traced[0], smaller, levels, network)
        set_model_props(model, facts | {"precision": '"int8"'})
        scores = _scores_if_held(run, selection, [exact, ExportedNetwork(model)])

    with claimed(out), atomic(out) as partial:
        size = partial.write_bytes(model.SerializeToString())
    return Export(path=out, size_bytes=size, difference=difference, scores=scores)


def _checked_graph(
    run: Run, network: Network, fronts: Mapping[str, Front], rest: Rest
) -> tuple[Any, Any, float]:
    """The traced parts, the whole graph, and how far that is from PyTorch."""
    from fusion.inference.backends import onnx_graph

    # A user's module may branch on a size that no check here tries, which tracing would not notice.
    is_known = all(type(m).__module__.partition(".")[0] in _KNOWN_CODE for m in network.modules())
    levels = {name: front.level for name, front in fronts.items()}
    for exporter in [onnx_graph.by_tracing] * is_known + [onnx_graph.by_symbols]:
        try:
            traced = onnx_graph.trace_parts(fronts, rest, network.stride, exporter)
            model = onnx_graph.assembled(*traced, levels, network)
            difference = _difference(model, network)
        except Exception as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            fault = f"has a step that ONNX cannot express for every size ({cause})"
            continue
        if difference <= TOLERANCE:
            return traced, model, difference
        fault = f"differs from PyTorch by {difference:.2g} of the largest logit"
    raise FusionError(
        f"The export of {run.folder} {fault}, so it was not written. "
        "Predict from the run's folder instead."
    )


def _scores_if_held(
    run: Run, selection: Selection, engines: Sequence[ExportedNetwork]
) -> dict[str, float]:
    """The headline score on validation by precision, unless int8 loses too much of it."""
    from fusion.tasks.metrics import SampleMetrics

    task, scores = run.record.task, {}
    for engine in engines:
        (found,) = TrainedModel(task, engine).score(selection, selection.boards("val"))
        scores[engine.precision] = getattr(found, task.headline)
    loss = scores["float32"] - scores["int8"]
    if (loss if SampleMetrics(task).higher_is_better(task.headline) else -loss) > LARGEST_INT8_LOSS:
        raise FusionError(
            f"int8 takes the validation score from {scores['float32']:.3f} to "
            f"{scores['int8']:.3f}, so nothing was written. Export without --int8."
        )
    return scores


def _facts(record: Record, network: Network, reach: Reach) -> dict[str, str]:
    modalities = network.modalities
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
        "record": record.without_data().model_dump(mode="json"),  # An export travels.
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
