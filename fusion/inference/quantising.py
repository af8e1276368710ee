"""Turn all of an export but its fronts into 8-bit integers, and see what that costs in score."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from fusion.data.selection import Selection
from fusion.inference.backends.onnx_runtime import features_of
from fusion.inference.engine import Engine
from fusion.inference.tiling import spans
from fusion.runs.record import Record
from fusion.store.reader import Store
from registry import FusionError

CALIBRATION_TILE = 256
CALIBRATION_TILES = 64


def training_selection(record: Record, data: str | Path | None) -> Selection:
    if data is None and not Path(record.source.path).is_file():
        raise FusionError(f"--int8 needs the store that was at {record.source.path}. Add --data.")
    store = Store(data or record.source.path)
    if store.fingerprint != record.source.fingerprint:
        raise FusionError(f"{store.path} is not the store that the run was trained on.")
    return Selection(store, record.recipe.data)


class _TrainingTiles(CalibrationDataReader):
    def __init__(self, engine: Engine, selection: Selection) -> None:
        self._tiles = islice(self._features(engine, selection), CALIBRATION_TILES)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._tiles, None)

    @staticmethod
    def _features(engine: Engine, selection: Selection) -> Iterator[dict[str, np.ndarray]]:
        tiles = [
            (view, rows, columns)
            for view in map(selection.view, selection.boards("train"))
            for rows in spans(view.shape[0], CALIBRATION_TILE, 0, engine.stride)
            for columns in spans(view.shape[1], CALIBRATION_TILE, 0, engine.stride)
        ]
        for index in np.random.default_rng(0).permutation(len(tiles)):
            found = engine.read(*tiles[index]).values
            yield {features_of(name, padded=True): own[None] for name, own in found.items()}


def quantised(rest: onnx.ModelProto, engine: Engine, selection: Selection) -> onnx.ModelProto:
    """`engine` runs the float32 export. Spectra stay float32: their detail is below 8 bits."""
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        onnx.save(rest, source)
        logging.disable(logging.WARNING)  # It advises optimisations that the exporter has done.
        try:
            quantize_static(
                source,
                target,
                _TrainingTiles(engine, selection),
                per_channel=True,
                # 7-bit weights, since processors without VNNI overflow on 8.
                reduce_range=True,
                activation_type=QuantType.QUInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(target)
