"""The store and the trained models behind a study's report, opened only when they are needed.

What is made from them is kept in the study's cache, so the report can be rebuilt without either.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.reporting.manifest import CACHE
from fusion.reporting.results import Results, RunResult
from fusion.store.reader import Store, open_store
from fusion.tasks.task import Learner
from registry import FusionError

TIMING_SECONDS = 0.15


class Studio:
    """Gives a study's data and predictions. It holds one model at a time.

    Args:
        results: The study.
        data: Its store, if that has moved.

    Attributes:
        problems: Why something could not be made, for each `attempt` that failed.
    """

    def __init__(self, results: Results, data: str | Path | Store | None) -> None:
        self.results, self.folder = results, results.folder / CACHE
        self.problems: list[str] = []
        self._data = data
        self._selections: dict[str, Selection] = {}
        self._model: tuple[Path, Learner] | None = None
        self._last_answer: tuple[tuple[Path, str], Any] | None = None
        if data is not None:
            _ = self.store  # A store that the user names must be the right one.

    @cached_property
    def store(self) -> Store:
        """The study's store."""
        manifest = self.results.manifest
        if self._data is None and not Path(manifest.store).is_file():
            raise FusionError(f"The store is no longer at {manifest.store}. Name it with --data.")
        store = open_store(self._data or manifest.store)
        if store.fingerprint != manifest.fingerprint:
            raise FusionError(f"{store.path} does not hold the data that this study was run on.")
        return store

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Go on without what the block makes, if the store or a plug-in is missing."""
        try:
            yield
        except FusionError as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))

    def file(self, kind: str, *keys: object) -> Path:
        """The place in the cache of what these keys determine on this store.

        Args:
            kind: The end of the file's name, such as `input.jpg`.
            keys: Values that JSON can hold.
        """
        content = json.dumps([self.results.manifest.fingerprint, *keys])
        return self.folder / f"{hashlib.sha256(content.encode()).hexdigest()[:20]}-{kind}"

    def selection(self, result: RunResult) -> Selection:
        """The store as one run sees it."""
        data = result.run.recipe.data
        key = data.model_dump_json()
        if key not in self._selections:
            self._selections = {key: Selection(self.store, data)}
        return self._selections[key]

    def answer(self, result: RunResult, sample: str) -> Any:
        """One run's prediction for one sample."""
        if self._last_answer is None or self._last_answer[0] != (result.run.folder, sample):
            self._predictor(result, sample)()
        assert self._last_answer is not None
        return self._last_answer[1]

    def speed(self, result: RunResult) -> float:
        """Pixels of the grid a second, on the first test sample: the quickest of several tries."""
        selection = self.selection(result)
        sample, times = selection.boards("test")[0], list[float]()
        predict = self._predictor(result, sample)
        while len(times) < 2 or sum(times[1:]) < TIMING_SECONDS:
            start = time.perf_counter()
            predict()
            times.append(time.perf_counter() - start)
        return float(np.prod(selection.scene(sample, []).shape) / min(times))

    def _predictor(self, result: RunResult, sample: str) -> Callable[[], None]:
        selection, folder = self.selection(result), result.run.folder
        if self._model is None or self._model[0] != folder:
            self._model = folder, restore(result.run)
        model, view = self._model[1], selection.view(sample)

        def predict() -> None:
            self._last_answer = (folder, sample), model.task.answer(model, selection, sample, view)

        return predict
