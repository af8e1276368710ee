"""A dataset whose files have all been checked, with what is to be done to them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fusion.io.raster import Raster
from fusion.store.bands import with_bands
from fusion.store.building.captures import open_capture
from fusion.store.building.consistency import disagreements
from fusion.store.building.journal import Journal, digest
from fusion.store.building.masks import Masks, mask_problems, with_background
from fusion.store.building.preprocessing import choose_preprocessing
from fusion.store.building.splits import leaks, split_sets
from fusion.store.building.survey import Surveyed, survey
from fusion.store.dataset import Dataset, Split, refuse
from fusion.store.manifest import Manifest
from fusion.store.preparation import Preprocessing


@dataclass(frozen=True)
class Plan:
    """A checked dataset, with each modality's preprocessing and the splits."""

    dataset: Dataset
    boards: list[Surveyed]
    treatments: dict[str, Preprocessing]
    split_sets: dict[str, Split]
    held: Mapping[str, Any]
    """Small files that the survey has left decoded."""

    def raster(self, found: Surveyed, name: str) -> Raster:
        """One modality of a surveyed sample, with the store's bands."""
        capture, facts = found.board.captures[name], found.captures[name]
        raster = self.held.get(facts.held_as)
        if facts.bands.count != self.treatments[name].bands.count and capture.reading.drop_bands:
            # Its bands have other numbers than those that `drop_bands` means.
            whole = capture.reading.model_copy(update={"drop_bands": ()})
            capture, raster = replace(capture, reading=whole), None
        raster = raster or open_capture(capture, facts.band_axis)
        if facts.bulk:
            raster = raster.changed(bulk=replace(facts.bulk, name=raster.name))
        return with_bands(raster, self.treatments[name].bands)

    def key(self, found: Surveyed, name: str) -> str:
        """Changes whenever the values that the store would keep of this file do."""
        treatment = self.treatments[name]
        kept = (treatment.bands, treatment.dtype, treatment.divisor)
        return digest(found.captures[name].meaning, kept)


def make_plan(dataset: Dataset, journal: Journal, before: Manifest | None = None) -> Plan:
    """Raises one error that lists every problem of the dataset. `before` lends its drawn splits."""
    boards = survey(dataset, journal)
    if (filled := with_background(dataset, _masks(boards))) is not dataset:
        dataset, boards = filled, survey(filled, journal)
    cameras = dataset.cameras.items()
    refuse(
        [
            *dataset.problems,
            *leaks(dataset),
            *mask_problems(dataset, _masks(boards)),
            *(problem for found in boards for problem in found.problems),
            *disagreements(dataset, boards),
        ],
        dataset.name,
    )

    pixels = {
        found.board.id: counts
        for found in boards
        if (counts := found.class_counts(len(dataset.classes))) is not None
    }
    if dataset.targets and not pixels:
        pixels = {board.id: np.ones(1) for board in dataset.boards}
    return Plan(
        dataset=dataset,
        boards=boards,
        treatments={name: choose_preprocessing(name, camera, boards) for name, camera in cameras},
        split_sets=split_sets(dataset, pixels, before),
        held=journal.held,
    )


def _masks(boards: list[Surveyed]) -> Masks:
    return [(one.board.labels[key], facts) for one in boards for key, facts in one.labels.items()]
