"""`fusion bands`: from a store to bands.json and its report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion.band_selection.curve import Method, Trial, points_of
from fusion.band_selection.page import BandSummary, write_page
from fusion.band_selection.pixels import Pixels, sampled
from fusion.band_selection.search import Search
from fusion.data.selection import Selection
from fusion.io.outputs import OutputFolder, claimed, require_free
from fusion.io.parallel import in_parallel
from fusion.recipe.bands import BANDS_FILE, ChosenBands, passed, wavelengths_of
from fusion.recipe.binding import bind
from fusion.recipe.loading import Overrides, changed, leaves, parse_overrides
from fusion.recipe.schema import Recipe
from fusion.store.reader import Store, StoredModality, open_store
from registry import FusionError, unknown

SEARCHED_PIXELS, FITTED_PIXELS, SCORED_PIXELS = 3000, 5000, 10_000
MOST_BANDS = 64
MOST_CANDIDATES = 400
"""Of a cube with more bands, evenly spread ones are tried."""
SETTINGS = ("split", "labels", "folds", "per_class", "label_share", "validation", "margin")
SUMMARY, REPORT = "summary.json", "report.html"
FILES = (BANDS_FILE, SUMMARY, "accuracy.svg", "accuracy.csv", REPORT)


def bands(
    data: str | Path | Store,
    count: int,
    out: str | Path,
    overrides: Overrides = (),
    *,
    width: float | None = None,
    modality: str | None = None,
    split: str = "test",
    overwrite: bool = False,
) -> BandSummary:
    """Choose the bands or filters that best tell all classes apart, from training pixels alone.

    Args:
        data: The store.
        count: How many bands or filters to choose.
        out: The folder for bands.json and the report.
        overrides: The `seed`, and the recipe keys that split the store, such as `data.per_class`.
        width: Choose filters of this width in nm, each the mean of the bands that it passes.
        modality: The cube to choose from. By default, the modality with most bands.
        split: Where the report's scores are measured. It has no effect on the choice.
        overwrite: Replace another result in `out`.
    """
    store, folder = open_store(data), Path(out)
    cube = _cube(store, modality)
    candidates = _Candidates.of(cube, width)
    most = min(len(candidates.middles), MOST_BANDS)
    if not 1 <= count <= most:
        raise FusionError(f"--count is {count}. From {cube.name}, choose 1 to {most}.")
    recipe = _recipe(store, overrides)
    selection = Selection(store, recipe.data)

    with claimed(folder):
        require_free(folder, () if overwrite else FILES)
        scored = sampled(selection, split, SCORED_PIXELS, recipe.seed)
        searched = sampled(selection, "train", SEARCHED_PIXELS, recipe.seed)
        fitted = sampled(selection, "train", FITTED_PIXELS, recipe.seed)
        search = _search(searched, candidates)

        counts = sorted({math.ceil(count / 2), count, min(2 * count, most)})
        found = dict(zip(counts, in_parallel(search.best, counts, "Choosing"), strict=True))
        others = tuple(name for name in selection.modalities if name != cube.name)
        trials = [t for own in {(): 0, others: 0} for t in _trials(candidates, found, own)]
        predictions = in_parallel(lambda t: t.predicted(fitted, scored), trials, "Scoring")

        chosen = candidates.described(found[count], selection.fingerprints("train"))
        summary = BandSummary(
            **chosen.model_dump(include={"bands", "wavelengths", "filters"}),
            store=store.path.name,
            modality=cube.name,
            others=others,
            simulated=store.simulated,
            split=split,
            fitted_pixels=len(fitted.labels),
            scored_pixels=len(scored.labels),
            points=points_of(trials, predictions, scored),
        )
        with OutputFolder(folder, overwrite).replacing(*FILES, last=REPORT) as staged:
            (staged / BANDS_FILE).write_text(chosen.model_dump_json(indent=1), "utf-8")
            (staged / SUMMARY).write_text(summary.model_dump_json(indent=1), "utf-8")
            write_page(staged / REPORT, summary, fitted, store)
    return summary


@dataclass(frozen=True)
class _Candidates:
    """Single bands, or a filter around each band. `mixing` is (bands, candidates)."""

    cube: StoredModality
    middles: np.ndarray
    spans: np.ndarray | None
    mixing: np.ndarray

    @classmethod
    def of(cls, cube: StoredModality, width: float | None) -> "_Candidates":
        middles = np.arange(cube.channels)[:: math.ceil(cube.channels / MOST_CANDIDATES)]
        spans, members = None, [[band] for band in middles]
        if width is not None:
            wavelengths = wavelengths_of(cube)
            room = np.minimum(wavelengths - wavelengths.min(), wavelengths.max() - wavelengths)
            middles = middles[room[middles] >= width / 2]
            if not (width > 0 and len(middles)):
                raise FusionError(
                    f"--width is {width:g} nm. It must be above 0, and fit within the "
                    f"{wavelengths.min():g} to {wavelengths.max():g} nm of {cube.name}."
                )
            spans = (wavelengths[middles, None] + [-width / 2, width / 2]).round(6)
            members = [passed(span, cube) for span in spans]
        mixing = np.zeros((cube.channels, len(middles)), np.float32)
        for column, own in enumerate(members):
            mixing[own, column] = 1 / len(own)
        return cls(cube, middles, spans, mixing)

    def trial(self, method: Method, columns: list[int], others: tuple[str, ...]) -> Trial:
        middles = self.middles[columns].tolist()
        return Trial(method, middles, self.mixing[:, columns], self.cube.name, others)

    def described(self, columns: list[int], seen: set[str]) -> ChosenBands:
        middles, wavelengths = self.middles[columns].tolist(), self.cube.wavelengths
        return ChosenBands(
            bands=middles,
            wavelengths=[wavelengths[band] for band in middles] if wavelengths else None,
            filters=None if self.spans is None else self.spans[columns].tolist(),
            channels=self.cube.channels,
            seen=sorted(seen),
        )


def _cube(store: Store, name: str | None) -> StoredModality:
    if name is None:
        return max(store.modalities.values(), key=lambda modality: modality.channels)
    if name not in store.modalities:
        raise unknown("modality", name, store.modalities)
    return store.modalities[name]


def _recipe(store: Store, overrides: Overrides) -> Recipe:
    """One that takes every modality, and splits the store as the overrides say."""
    known = ["seed", *(f"data.{key}" for key in SETTINGS)]
    for key, _ in leaves(parse_overrides(overrides)):
        if ".".join(key.split(".")[:2]) not in known:
            raise unknown("setting of `fusion bands`", key, known)
    inputs = {f"model.encoders.{name}": "identity" for name in store.modalities}
    return bind(changed(changed(Recipe(), inputs, "The store"), overrides, "Overrides"), store)


def _search(pixels: Pixels, candidates: _Candidates) -> Search:
    if np.count_nonzero(np.bincount(pixels.labels) > 1) < 2:
        raise FusionError("Choosing bands needs two classes with two training pixels each.")
    values = pixels.values[candidates.cube.name] @ candidates.mixing
    return Search(values, pixels.labels, pixels.halves())


def _trials(
    candidates: _Candidates, found: dict[int, list[int]], others: tuple[str, ...]
) -> Iterator[Trial]:
    for count, columns in found.items():
        yield candidates.trial("chosen", columns, others)
        # The middles of equal stretches, since a cube's first and last bands are its noisiest.
        evenly = (np.arange(count) + 0.5) * len(candidates.middles) // count
        yield candidates.trial("evenly spaced", evenly.astype(int).tolist(), others)
    cube = candidates.cube
    every = np.eye(cube.channels, dtype=np.float32)
    yield Trial("whole cube", [*range(cube.channels)], every, cube.name, others)
