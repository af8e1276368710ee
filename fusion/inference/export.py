"""`fusion export`: a run as one ONNX file, checked against PyTorch before it is written."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from fusion.inference.onnx_engine import FORMAT_VERSION, require_onnx, session
from fusion.inference.probing import measure_reach
from fusion.inference.run import Run, open_run
from fusion.inference.splitting import split
from fusion.io.outputs import atomic, claimed
from fusion.model.network import Network
from registry import FusionError, load_plugin

TOLERANCE = 1e-3
"""Of the largest logit. Rounding alone stays a hundred times below it."""

_CHECKED_SIZES = ((1, 37, 90), (2, 128, 64), (1, 1, 3))


class Export(BaseModel):
    path: Path
    size_bytes: int
    difference: float
    """The largest from PyTorch's logits, as a share of the largest logit."""


def export(
    run: str | Path | Run,
    out: str | Path,
    *,
    plugins: Sequence[str | Path] = (),
    overwrite: bool = False,
) -> Export:
    """Write a run's network, with all that `predict` needs to know, as one .onnx file."""
    require_onnx()
    from onnx.helper import set_model_props

    from fusion.inference.onnx_graph import assembled, trace_parts

    out = Path(out)
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise FusionError(f"--out names a file that ends in .onnx, which {out} is not.")
    if out.exists() and not overwrite:
        raise FusionError(f"{out} exists. Choose another --out, or add --overwrite.")
    for plugin in plugins:
        load_plugin(plugin)
    run = open_run(run)
    network = run.labeller("cpu").network
    fronts, rest = split(network)
    levels = {name: front.level for name, front in fronts.items()}

    try:
        model = assembled(*trace_parts(fronts, rest, network.stride), levels, network.stride)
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

    reach = measure_reach(rest, levels, network.stride, size=4)
    modalities, record = network.modalities, run.record
    # An export travels, so it leaves out where the store was and which boards it held.
    source = record.source.model_copy(update={"path": "", "splits": {}})
    facts = {
        "format_version": FORMAT_VERSION,
        "classes": record.classes,
        "wavelengths": {name: modality.wavelengths for name, modality in modalities.items()},
        "scales": {name: int(modality.scale) for name, modality in modalities.items()},
        "means": {name: network.standardiser(name).mean.tolist() for name in modalities},
        "stride": network.stride,
        "reach": reach.pixels,
        "window_pixels": reach.window_pixels,
        "record": record.model_copy(update={"source": source, "seen": []}).model_dump(mode="json"),
    }
    set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    with claimed(out), atomic(out) as partial:
        size = partial.write_bytes(model.SerializeToString())
    return Export(path=out, size_bytes=size, difference=difference)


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
