"""What a report needs the networks for: their speed, and pictures of the best and worst boards.

Both are kept in the study's folder, so the report can be rebuilt without the store or plug-ins.
"""

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.io.outputs import atomic, write_json
from fusion.reporting.manifest import CACHE
from fusion.reporting.results import Results, RunResult, VariantResult
from fusion.store.reader import Store, open_store
from fusion.tasks.task import Learner
from fusion.tracking.pictures import board_picture
from registry import FusionError

BOARDS_AT_EACH_END = 2
PICTURE_SIDE = 400
TIMING_SECONDS = 0.15


@dataclass(frozen=True)
class Panel:
    title: str
    score: float | None
    jpeg: bytes


@dataclass(frozen=True)
class BoardPanels:
    board: str
    standing: str
    panels: list[Panel]


@dataclass(frozen=True)
class Gallery:
    boards: list[BoardPanels]
    speeds: dict[str, float]
    problems: list[str]


def make_gallery(
    results: Results, names: Sequence[str], data: str | Path | Store | None
) -> Gallery:
    """Of the named variants, each by its first seed."""
    variants = [results.variants[name] for name in names]
    if not variants:
        return Gallery([], {}, [])
    scores = {variant.name: variant.board_scores for variant in variants}
    chosen = _extremes(scores)
    studio = _Studio(results, data)

    speeds = studio.speeds(variants)
    for variant in variants:
        studio.draw(variant, [board for board in chosen if board in scores[variant.name]])

    boards = []
    for board, standing in chosen.items():
        shown = [variant for variant in variants if board in scores[variant.name]]
        files: list[tuple[str, float | None, Path]]
        files = [("truth", None, studio.file(shown[0], board, "truth"))]
        files += [(v.name, scores[v.name][board], studio.file(v, board, "found")) for v in shown]
        panels = [Panel(title, s, file.read_bytes()) for title, s, file in files if file.exists()]
        boards += [BoardPanels(board, standing, panels)] if panels else []
    return Gallery(boards, speeds, list(dict.fromkeys(studio.problems)))


def _extremes(scores: Mapping[str, Mapping[str, float]]) -> dict[str, str]:
    """By the mean over variants, so that the choice favours none of them."""
    order = sorted(
        next(iter(scores.values())),
        key=lambda board: -np.mean([own[board] for own in scores.values() if board in own]),
    )
    count = min(BOARDS_AT_EACH_END, max(len(order) // 2, 1))
    return dict.fromkeys(order[:count], "best") | dict.fromkeys(order[count:][-count:], "worst")


class _Studio:
    """Opens the store and restores a network only for what is not in the cache."""

    def __init__(self, results: Results, data: str | Path | Store | None) -> None:
        self.results, self.folder = results, results.folder / CACHE
        self.store = cache(lambda: _store_of(results, data))
        self.problems: list[str] = []
        self._last: tuple[Path, Learner] | None = None
        if data is not None:
            self.store()

    def file(self, variant: VariantResult, board: str, kind: str) -> Path:
        digest = hashlib.sha256(board.encode()).hexdigest()[:12]
        return self.folder / f"{_tested_on(variant, board).entry.run}-{digest}-{kind}.jpg"

    def draw(self, variant: VariantResult, boards: Sequence[str]) -> None:
        try:
            for board in [b for b in boards if not self.file(variant, b, "found").exists()]:
                labeller, selection = self._open(_tested_on(variant, board))
                picture = board_picture(selection, board, PICTURE_SIDE)
                grey = np.array(Image.fromarray(picture).convert("L").convert("RGB"))
                task, shape = labeller.task, selection.view(board).scene.shape
                truth, found = task.truth(selection, board), task.answer(labeller, selection, board)
                for kind, answer in (("truth", truth), ("found", found)):
                    drawn = task.drawing.painted(grey, answer, truth, shape)
                    with atomic(self.file(variant, board, kind)) as path:
                        Image.fromarray(drawn).save(path, quality=85)
        except FusionError as error:
            self.problems.append(str(error))

    def speeds(self, variants: Sequence[VariantResult]) -> dict[str, float]:
        """All are timed in one sitting, or none, so that they can be compared."""
        path = self.folder / "speeds.json"
        runs = {variant.name: variant.runs[0] for variant in variants}
        known = json.loads(path.read_bytes())["runs"] if path.exists() else {}
        if not all(run.entry.run in known for run in runs.values()):
            try:
                known = {run.entry.run: self._speed(run) for run in runs.values()}
                write_json(path, {"format_version": 1, "runs": known})
            except FusionError as error:
                self.problems.append(str(error))
        return {name: known[run.entry.run] for name, run in runs.items() if run.entry.run in known}

    def _speed(self, result: RunResult) -> float:
        """Pixels of the grid a second, on the first test board: the quickest of several tries."""
        labeller, selection = self._open(result)
        board, times = selection.boards("test")[0], list[float]()
        view = selection.view(board)
        while len(times) < 3 or sum(times[1:]) < TIMING_SECONDS:
            start = time.perf_counter()
            labeller.task.answer(labeller, selection, board, view)
            times.append(time.perf_counter() - start)
        return float(np.prod(view.scene.shape) / min(times))

    def _open(self, result: RunResult) -> tuple[Learner, Selection]:
        selection = Selection(self.store(), result.run.recipe.data)
        if self._last is None or self._last[0] != result.run.folder:
            self._last = result.run.folder, restore(result.run)
        return self._last[1], selection


def _tested_on(variant: VariantResult, board: str) -> RunResult:
    return next(run for run in variant.runs if board in run.test.per_board)


def _store_of(results: Results, data: str | Path | Store | None) -> Store:
    manifest = results.manifest
    if data is None and not Path(manifest.store).is_file():
        raise FusionError(f"The store is no longer at {manifest.store}. Name it with --data.")
    store = open_store(data or manifest.store)
    if store.fingerprint != manifest.fingerprint:
        raise FusionError(f"{store.path} does not hold the data that this study was run on.")
    return store
