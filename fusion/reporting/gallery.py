"""What a report needs the networks for: their speed, pictures, and where fusion helped."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from fusion.io.outputs import atomic, write_json, write_text
from fusion.reporting.helped import Helped, Rivals, colours_of, counted, kinds_of, rivals_of
from fusion.reporting.pictures import Canvas, Panel, as_jpeg, labels_pixels
from fusion.reporting.results import RunResult, VariantResult
from fusion.reporting.scene_map import MAP, scene_map
from fusion.reporting.studio import Studio

SAMPLES_AT_EACH_END = 2


@dataclass(frozen=True)
class SamplePanels:
    """One test sample's pictures. `standing` is "best" or "worst", or empty for a scene."""

    sample: str
    standing: str
    given: list[Panel]
    predictions: list[Panel]
    errors: list[Panel]
    helped: list[Panel]


@dataclass(frozen=True)
class Gallery:
    """`speeds` are in pixels a second, by variant."""

    samples: list[SamplePanels] = field(default_factory=list)
    speeds: dict[str, float] = field(default_factory=dict)
    helped: Helped | None = None
    map: bytes | None = None


def make_gallery(studio: Studio, names: Sequence[str]) -> Gallery:
    """Time and draw variants, each with its first seed, unless the cache holds the result.

    Args:
        studio: The study's store and models.
        names: The variants, the best first.
    """
    variants = [studio.results.variants[name] for name in names]
    if not variants:
        return Gallery()
    maker = _Maker(studio, variants)
    for variant in variants:
        with studio.attempt():
            maker.visit(variant)
    helped = None
    with studio.attempt():
        helped = maker.helped()
    panels = [maker.panels(sample) for sample in maker.chosen]
    shown = [own for own in panels if own.predictions]
    return Gallery(shown, maker.speeds(), helped, _map(studio, variants))


def _map(studio: Studio, variants: Sequence[VariantResult]) -> bytes | None:
    runs = {variant.name: variant.runs[0].run for variant in variants}
    path = studio.file(MAP, [(name, run.record.identity) for name, run in runs.items()])
    if studio.results.manifest.is_scene and not path.exists():
        with studio.attempt():
            if drawn := scene_map(runs, studio.store):
                with atomic(path) as partial_file:
                    partial_file.write_bytes(drawn)
    return path.read_bytes() if path.exists() else None


class _Maker:
    """Restores each model once, and has it predict each sample once."""

    def __init__(self, studio: Studio, variants: Sequence[VariantResult]) -> None:
        self.studio, self.variants, self.task = studio, variants, studio.results.task
        self.chosen = _chosen(studio, variants)
        self.rivals = rivals_of(studio.results, [variant.name for variant in variants])
        if self.rivals and any(own not in variants for own in self.rivals.variants):
            self.rivals = None
        self._right: dict[tuple[str, str], np.ndarray] = {}

        # All are timed in one sitting, or none, so that they can be compared.
        self._speeds_file = studio.folder / "speeds.json"
        is_kept = self._speeds_file.exists()
        self._known = json.loads(self._speeds_file.read_bytes())["runs"] if is_kept else {}
        self._is_timed = all(variant.runs[0].entry.run in self._known for variant in variants)
        self._timed: dict[str, float] = {}

    def visit(self, variant: VariantResult) -> None:
        if not self._is_timed:
            self._timed[variant.runs[0].entry.run] = self.studio.speed(variant.runs[0])
        is_counted = self.rivals and variant in self.rivals.variants and not self._is_counted()
        for run in variant.first_runs:
            for sample in run.samples:
                if sample in self.chosen and run is _tested_on(variant, sample):
                    self._draw(run, sample)
                if is_counted:
                    is_right = self.studio.answer(run, sample) == self._truth(run, sample)
                    self._right[run.entry.run, sample] = np.packbits(is_right)

    def speeds(self) -> dict[str, float]:
        runs = {variant.name: variant.runs[0].entry.run for variant in self.variants}
        if self._timed.keys() >= set(runs.values()):
            self._known = self._timed
            write_json(self._speeds_file, {"format_version": 1, "runs": self._known})
        return {name: self._known[run] for name, run in runs.items() if run in self._known}

    def helped(self) -> Helped | None:
        if self.rivals is None:
            return None
        path = self._helped_file("helped.json")
        runs = [run for variant in self.rivals.variants for run in variant.first_runs]
        if all((run.entry.run, sample) in self._right for run in runs for sample in run.samples):
            write_text(path, self._count(self.rivals).model_dump_json())
        if not path.exists():
            return None
        helped = Helped.model_validate_json(path.read_bytes())
        return helped.model_copy(update={"variant": self.rivals.fused.name})

    def panels(self, sample: str) -> SamplePanels:
        tested = [(own, run) for own in self.variants if (run := _tested_on(own, sample))]
        inputs = {
            name: self._input_file(run, sample, name)
            for variant, run in tested
            for name in variant.inputs
        }
        given = [_panel(name, file) for name, file in inputs.items()]
        given.append(_panel("truth", self._file(tested[0][1], sample, "truth")))
        predictions, errors = [], []
        for variant, run in tested:
            score = variant.sample_scores.get(sample)
            predictions.append(_panel(variant.name, self._file(run, sample, "found"), score))
            errors.append(_panel(f"{variant.name}: errors", self._file(run, sample, "errors")))
        helped = [_panel(sample, self._helped_file("helped.jpg", sample))] if self.rivals else []
        rows = ([*filter(None, row)] for row in (given, predictions, errors, helped))
        return SamplePanels(sample, self.chosen[sample], *rows)

    def _draw(self, run: RunResult, sample: str) -> None:
        def canvas() -> Canvas:
            return Canvas(self.studio.selection(run), sample)

        for name in run.run.record.modalities:
            _keep(self._input_file(run, sample, name), lambda name=name: canvas().input(name))  # type: ignore[misc]
        kinds = ["truth", "found", *["errors"] * labels_pixels(self.task)]
        if all(self._file(run, sample, kind).exists() for kind in kinds):
            return
        task, own = run.run.record.task, canvas()
        predicted, truth = self.studio.answer(run, sample), self._truth(run, sample)
        drawings = {
            "truth": partial(own.answer, task, truth, truth),
            "found": partial(own.answer, task, predicted, truth),
            "errors": partial(own.errors, predicted, truth),
        }
        for kind in kinds:
            _keep(self._file(run, sample, kind), drawings[kind])

    def _count(self, rivals: Rivals) -> Helped:
        classes, modalities = len(self.task.classes), len(rivals.singles)
        counts = np.zeros((classes, modalities + 2, 2), int)
        for runs in zip(*(variant.first_runs for variant in rivals.variants), strict=True):
            for sample in runs[-1].samples:
                truth = self._truth(runs[-1], sample)
                *alone, fused = (
                    np.unpackbits(self._right[run.entry.run, sample], count=truth.size).reshape(
                        truth.shape
                    )
                    for run in runs
                )
                kinds = kinds_of(alone, fused, truth)
                counts += counted(kinds, truth, classes, modalities)
                if sample in self.chosen:
                    canvas = Canvas(self.studio.selection(runs[-1]), sample)
                    drawing = partial(canvas.kinds, kinds, colours_of(modalities))
                    _keep(self._helped_file("helped.jpg", sample), drawing)
        return Helped(
            variant=rivals.fused.name, modalities=[*rivals.singles], counts=counts.tolist()
        )

    def _is_counted(self) -> bool:
        maps = [self._helped_file("helped.jpg", sample) for sample in self.chosen]
        return all(path.exists() for path in (self._helped_file("helped.json"), *maps))

    def _truth(self, run: RunResult, sample: str) -> np.ndarray:
        return run.run.record.task.truth(self.studio.selection(run), sample)

    def _file(self, run: RunResult, sample: str, kind: str) -> Path:
        digest = hashlib.sha256(sample.encode()).hexdigest()[:12]
        return self.studio.folder / f"{run.entry.run}-{digest}-{kind}.jpg"

    def _input_file(self, run: RunResult, sample: str, name: str) -> Path:
        # A scene's test sample is other ground with other settings.
        where = run.entry.run if self.studio.results.manifest.is_scene else run.run.recipe.data.grid
        return self.studio.file("input.jpg", where, sample, name)

    def _helped_file(self, kind: str, *keys: str) -> Path:
        assert self.rivals is not None
        runs = [run.entry.run for variant in self.rivals.variants for run in variant.first_runs]
        return self.studio.file(kind, runs, *keys)


def _chosen(studio: Studio, variants: Sequence[VariantResult]) -> dict[str, str]:
    """The best and worst by the mean over variants, so that the choice favours none of them."""
    if studio.results.manifest.is_scene:
        return dict.fromkeys(variants[0].runs[0].samples[:SAMPLES_AT_EACH_END], "")
    scores = [variant.sample_scores for variant in variants]
    order = sorted(
        scores[0],
        key=lambda sample: np.mean([own[sample] for own in scores if sample in own]),
        reverse=studio.results.higher_is_better,
    )
    count = min(SAMPLES_AT_EACH_END, max(len(order) // 2, 1))
    return dict.fromkeys(order[:count], "best") | dict.fromkeys(order[count:][-count:], "worst")


def _tested_on(variant: VariantResult, sample: str) -> RunResult | None:
    return next((run for run in variant.first_runs if sample in run.samples), None)


def _keep(path: Path, draw: Callable[[], np.ndarray]) -> None:
    if not path.exists():
        content = as_jpeg(draw())
        with atomic(path) as partial_file:
            partial_file.write_bytes(content)


def _panel(title: str, path: Path, score: float | None = None) -> Panel | None:
    return Panel(title, path.read_bytes(), score) if path.exists() else None
