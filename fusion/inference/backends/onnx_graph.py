"""One ONNX graph of a network: each modality's front, padding to the stride, the rest, a crop."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor, nn
from torch.export import Dim

from fusion.inference.backends.onnx_runtime import PADDED_LOGITS, features_of
from fusion.inference.backends.splitting import Front, Rest
from registry import Level
from registry.pyramid import PROBE_SIZE

OPSET = 18


class _ChannelsLast(nn.Module):
    def __init__(self, rest: Rest) -> None:
        super().__init__()
        self.rest = rest

    def forward(self, features: list[Tensor]) -> Tensor:
        pairs = zip(self.rest.scales, features, strict=True)
        return self.rest({name: values.permute(0, 3, 1, 2) for name, values in pairs})


def trace_parts(
    fronts: Mapping[str, Front], rest: Rest, stride: int
) -> tuple[dict[str, onnx.ModelProto], onnx.ModelProto]:
    traced = {}
    for name, front in fronts.items():
        sizes = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC, 2: Dim.DYNAMIC}
        given = torch.rand(2, 5, 7, len(front.factor))
        traced[name] = _traced(front, given, sizes, [name], features_of(name))

    batch, down, across = Dim("batch"), Dim("down"), Dim("across")
    cells = max(PROBE_SIZE // stride, 2)
    examples, shapes = [], []
    for name, front in fronts.items():
        step = stride * rest.scales[name]
        examples.append(torch.rand(2, cells * step, (cells + 1) * step, front.level.channels))
        shapes.append({0: batch, 1: down * step, 2: across * step})
    inputs = [features_of(name, padded=True) for name in fronts]
    return traced, _traced(_ChannelsLast(rest).eval(), examples, shapes, inputs, PADDED_LOGITS)


def _traced(
    module: nn.Module, given: Any, sizes: Any, inputs: list[str], output: str
) -> onnx.ModelProto:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            (given,),
            input_names=inputs,
            output_names=[output],
            dynamic_shapes=(sizes,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes each node's source file and line, which are nobody else's business.
    for noted in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input):
        noted.ClearField("metadata_props")
    return model


def assembled(
    fronts: Mapping[str, onnx.ModelProto],
    rest: onnx.ModelProto,
    levels: Mapping[str, Level],
    stride: int,
    cell: int,
) -> onnx.ModelProto:
    """Inputs are (batch, rows, columns, channels), and `logits` is (batch, k, rows, columns).

    With a `cell` above 1, the logits have that many times fewer rows and columns, rounded up.
    """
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

    outputs = parts[-1].output[0].type.tensor_type.shape.dim[1].dim_value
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
