import json
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import Image

import fusion
from fusion.inference.restoring import restore
from registry import FusionError

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module")
def run(trained):
    return trained(
        "fused", "model.encoders.rgb=plain_cnn", "model.widths=[8,8]", "train.precision=32"
    )


@pytest.fixture(scope="module", autouse=True)
def graphs():
    """Tracing takes seconds, and every test here exports the same run."""
    from fusion.inference.backends import onnx_graph

    trace, traced = onnx_graph.trace_parts, []

    def once(*parts):
        traced[:] = traced or trace(*parts)
        return traced

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_graph, "trace_parts", once)
        yield once


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    return fusion.export(run, tmp_path_factory.mktemp("export") / "model.onnx").path


def test_the_graph_alone_takes_real_values_of_any_size(run, exported):
    session, rng = onnxruntime.InferenceSession(exported), np.random.default_rng(0)
    facts = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert facts["classes"] == list(run.record.classes)
    assert facts["wavelengths"]["hsi"] == list(run.record.modalities["hsi"].wavelengths)
    assert run.record.source.path.encode() not in exported.read_bytes()
    assert sys.prefix.encode() not in exported.read_bytes()

    scale = facts["scales"]["rgb"]
    shapes = {"hsi": (3, 21, 50, 16), "rgb": (3, 21 * scale, 50 * scale, 3)}
    inputs = {name: rng.random(shape, np.float32) for name, shape in shapes.items()}
    tensors = {name: torch.tensor(values).permute(0, 3, 1, 2) for name, values in inputs.items()}
    expected = restore(run, "cpu").network(tensors).detach().numpy()
    assert np.allclose(session.run(["logits"], inputs)[0], expected, atol=1e-3)


def test_an_export_predicts_as_its_run_does_without_pytorch(run, exported, files, tmp_path):
    inputs = {name: str(path) for name, path in files.items()}
    script = f"import fusion, sys; fusion.predict({str(exported)!r}, {inputs}, {str(tmp_path)!r})"
    subprocess.run(
        [sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True
    )
    found = np.asarray(Image.open(tmp_path / "labels.png"))
    assert (found == fusion.load(run)(files).labels).mean() > 0.999


def test_int8_is_written_only_if_it_holds_its_score(run, files, monkeypatch, tmp_path):
    done = fusion.export(run, tmp_path / "int8.onnx", int8=True)
    assert done.scores["float32"] == pytest.approx(run.scores("val").miou, abs=0.002)
    assert b"QuantizeLinear" in done.path.read_bytes()
    assert (fusion.load(done.path)(files).labels == fusion.load(run)(files).labels).mean() > 0.98

    monkeypatch.setattr("fusion.inference.export.LARGEST_INT8_LOSS", -1)
    with pytest.raises(FusionError, match="nothing was written"):
        fusion.export(run, tmp_path / "worse.onnx", int8=True)
    assert not (tmp_path / "worse.onnx").exists()


def test_an_export_that_differs_from_pytorch_is_not_written(run, graphs, monkeypatch, tmp_path):
    def spoilt(*parts):
        fronts, rest = deepcopy(graphs(*parts))
        largest = max(rest.graph.initializer, key=lambda weight: len(weight.raw_data))
        largest.raw_data = bytes(len(largest.raw_data))
        return fronts, rest

    monkeypatch.setattr("fusion.inference.backends.onnx_graph.trace_parts", spoilt)
    with pytest.raises(FusionError, match="differs from PyTorch"):
        fusion.export(run, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_an_existing_or_damaged_file_is_refused(run, exported, tmp_path):
    with pytest.raises(FusionError, match="--overwrite"):
        fusion.export(run, exported)
    (tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:999])
    with pytest.raises(FusionError, match="damaged"):
        fusion.load(tmp_path / "cut.onnx")
