"""`fusion.load`: a run or an export, loaded once, that answers for files and arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fusion.inference.board import Board, open_board
from fusion.inference.labeller import Labeller
from fusion.inference.results import Options
from fusion.inference.run import Record, Run, open_run
from fusion.inference.segmentation import Segmentation
from fusion.store.files import Inputs
from registry import load_plugin

RESULTS = {"segment": Segmentation}


@dataclass(frozen=True)
class Predictor:
    record: Record
    labeller: Labeller
    options: Options

    @property
    def classes(self) -> tuple[str, ...]:
        return self.record.classes

    @property
    def result_type(self) -> type[Segmentation]:
        return RESULTS[self.record.recipe.task]

    def predict(
        self, inputs: Inputs | None = None, /, **named: str | Path | np.ndarray
    ) -> Segmentation:
        """One board, given by modality as paths or as (lines, samples, bands) arrays."""
        return self.answer(open_board({**(inputs or {}), **named}, self.record))

    __call__ = predict

    def answer(self, board: Board) -> Segmentation:
        strips = self.labeller.strips(board.view, self.options.flip)
        return self.result_type(board, strips, self.record, self.options)


def load(
    run: str | Path | Run,
    *,
    plugins: Sequence[str | Path] = (),
    accelerator: str = "auto",
    **options: Any,
) -> Predictor:
    """Load a run folder or an exported .onnx file. `options` are the fields of `Options`."""
    wanted = Options(**options)
    for plugin in plugins:
        load_plugin(plugin)
    run = open_run(run)
    return Predictor(run.record, run.labeller(accelerator), wanted)
