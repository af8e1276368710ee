"""One ONNX graph of a network: each modality's front, padding to the stride, the rest, a crop."""

import io
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor, nn
from torch.export import Dim

from fusion.inference.backends.onnx_runtime import PADDED_LOGITS, features_of
from fusion.inference.backends.splitting import Front, Rest
from fusion.model.network import Network
from registry import Level
from registry.pyramid import PROBE_SIZE

OPSET = 18

Exporter = Callable[[nn.Module, Mapping[str, Tensor], Mapping[str, int], str], onnx.ModelProto]
"""From a module, its inputs by name, what their sides are multiples of, and its output's name."""


class _Alone(nn.Module):
    def __init__(self, front: Front) -> None:
        super().__init__()
        self.front = front

    def forward(self, values: list[Tensor]) -> Tensor:
        return self.front(values[0])


class _ChannelsLast(nn.Module):
    def __init__(self, rest: Rest) -> None:
        super().__init__()
        self.rest = rest

    def forward(self, features: list[Tensor]) -> Tensor:
        pairs = zip(self.rest.scales, features, strict=True)
        return self.rest({name: values.permute(0, 3, 1, 2) for name, values in pairs})


def trace_parts(
    fronts: Mapping[str, Front], rest: Rest, stride: int, exporter: Exporter
) -> tuple[dict[str, onnx.ModelProto], onnx.ModelProto]:
    """The graphs of each modality's front and of the rest, for any batch and size."""
    traced = {}
    for name, front in fronts.items():
        given = {name: torch.rand(2, 5, 7, len(front.factor))}
        traced[name] = _quietly(exporter, _Alone(front), given, {name: 1}, features_of(name))

    cells = max(PROBE_SIZE // stride, 2)
    examples, steps = {}, {}
    for name, front in fronts.items():
        key = features_of(name, padded=True)
        steps[key] = step = stride * rest.scales[name]
        examples[key] = torch.rand(2, cells * step, (cells + 1) * step, front.level.channels)
    return traced, _quietly(exporter, _ChannelsLast(rest), examples, steps, PADDED_LOGITS)


def by_tracing(
    module: nn.Module, given: Mapping[str, Tensor], steps: Mapping[str, int], output: str
) -> onnx.ModelProto:
    """Records one run, which is quick. A size that Python code has read may get fixed in it."""
    content = io.BytesIO()
    axes = {name: {axis: f"{name}_{axis}" for axis in range(3)} for name in given}
    torch.onnx.export(
        module,
        ([*given.values()],),
        content,  # type: ignore[arg-type]
        input_names=[*given],
        output_names=[output],
        dynamic_axes=axes,
        opset_version=OPSET,
        dynamo=False,
    )
    return onnx.load_model_from_string(content.getvalue())


def by_symbols(
    module: nn.Module, given: Mapping[str, Tensor], steps: Mapping[str, int], output: str
) -> onnx.ModelProto:
    """Follows the sizes as symbols, which takes many times as long."""
    batch, down, across = Dim("batch"), Dim("down"), Dim("across")
    sizes = [{0: batch, 1: down * step, 2: across * step} for step in steps.values()]
    program = torch.onnx.export(
        module,
        ([*given.values()],),
        input_names=[*given],
        output_names=[output],
        dynamic_shapes=(sizes,),
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    return program.model_proto


def _quietly(exporter: Exporter, module: nn.Module, *arguments: Any) -> onnx.ModelProto:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        model = exporter(module.eval(), *arguments)
    # The exporter notes each node's source file and line, which are nobody else's business.
    for noted in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input):
        noted.ClearField("metadata_props")
    return model


def assembled(
    fronts: Mapping[str, onnx.ModelProto],
    rest: onnx.ModelProto,
    levels: Mapping[str, Level],
    network: Network,
) -> onnx.ModelProto:
    """Inputs are (batch, rows, columns, channels), and `logits` is (batch, k, rows, columns).

    With a `cell` above 1, the logits have that many times fewer rows and columns, rounded up.
    """
    stride, cell = network.stride, network.cell
    parts = [
        onnx.compose.add_prefix_graph(
            model.graph, f"part{index}/", rename_inputs=False, rename_outputs=False
        )
        for index, model in enumerate([*fronts.values(), rest])
    ]
    nodes, inputs, cuts = [], [], []
    for part, (name, level) in zip(parts, levels.items(), strict=False):
        scale = round(1 / level.stride)
        nodes += [*part.node, *_padding(name, stride * scale)]
        sides = [side if scale == 1 else f"{scale}*{side}" for side in ("rows", "columns")]
        channels = part.input[0].type.tensor_type.shape.dim[3].dim_value
        inputs.append(_tensor(name, ["batch", *sides, channels]))
        cuts += [
            _tensor(features_of(name, p), [None] * 3 + [level.channels]) for p in (False, True)
        ]
    name, level = next(iter(levels.items()))
    nodes += [*parts[-1].node, *_crop(name, round(1 / level.stride) * cell)]
    sides = ["rows", "columns"] if cell == 1 else ["cell_rows", "cell_columns"]

    with torch.no_grad():
        pixel = network.mean_input(name).expand(-1, -1, *[round(1 / level.stride)] * 2)
        outputs = network({name: pixel}).shape[1]
    graph = helper.make_graph(
        nodes,
        "pcb-fusion",
        inputs,
        [_tensor("logits", ["batch", outputs, *sides])],
        [weight for part in parts for weight in part.initializer],
        value_info=[*cuts, _tensor(PADDED_LOGITS, [None, outputs, None, None])],
    )
    versions = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=versions, ir_version=rest.ir_version)


def _tensor(name: str, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def _constant(name: str, *values: int) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value_ints=values)


def _padding(name: str, multiple: int) -> list[onnx.NodeProto]:
    """Repeat the last row and column up to a multiple, as the network does."""
    size, steps, zeros, minus, lack, pads = (
        f"pad/{name}/{part}" for part in ("size", "steps", "zeros", "minus", "lack", "pads")
    )
    node = helper.make_node
    # Pad's `axes` would be shorter, but ONNX Runtime's optimiser mistakes it.
    return [
        _constant(steps, 1, multiple, multiple, 1),
        _constant(zeros, 0, 0, 0, 0),
        node("Shape", [name], [size]),
        node("Neg", [size], [minus]),
        node("Mod", [minus, steps], [lack]),
        node("Concat", [zeros, lack], [pads], axis=0),
        node("Pad", [features_of(name), pads], [features_of(name, True)], mode="edge"),
    ]


def _crop(name: str, scale: int) -> list[onnx.NodeProto]:
    return [
        _constant("crop/scale", scale),
        _constant("crop/spare", scale - 1),
        _constant("crop/starts", 0, 0),
        _constant("crop/axes", 2, 3),
        helper.make_node("Shape", [name], ["crop/size"], start=1, end=3),
        helper.make_node("Add", ["crop/size", "crop/spare"], ["crop/rounded"]),
        helper.make_node("Div", ["crop/rounded", "crop/scale"], ["crop/ends"]),
        helper.make_node(
            "Slice", [PADDED_LOGITS, "crop/starts", "crop/ends", "crop/axes"], ["logits"]
        ),
    ]
