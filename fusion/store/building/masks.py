"""What each mask holds, and what can be told only from all of a dataset's masks together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from fusion.io.console import note
from fusion.io.labels import Coding, LabelSource, Mask, background_of, read_labels, read_mask
from fusion.io.mask_edges import plateaus, seam_classes
from fusion.io.shapes import Sheet
from fusion.store.building.captures import stamps_of
from fusion.store.building.journal import Journal, digest, digest_array
from fusion.store.dataset import Dataset
from fusion.store.preparation import Record
from registry import UNLABELLED


class MaskFacts(Record):
    fingerprint: str
    shape: tuple[int, int]
    counts: tuple[int, ...]
    """Pixels of each class."""
    has_undrawn: bool = False
    is_blended: bool = False
    palette: dict[str, int] = Field(default_factory=dict)
    seams: tuple[int, ...] = ()
    """The classes that smoothing seems to have made up."""


Masks = Sequence[tuple[LabelSource, MaskFacts]]


def label_facts(source: LabelSource, dataset: Dataset, journal: Journal) -> MaskFacts:
    """Read the labels at `source`, unless the `journal` knows them."""
    coding = dataset.coding
    if isinstance(source, Sheet):
        stamps = [source.stamp, source.source, str(source.size)]
    else:
        stamps = stamps_of(source)

    def look() -> MaskFacts:
        mask = read_mask(source, coding)
        is_suspect = mask.is_numbered and coding.edges == "auto"
        seams = seam_classes(mask.labels, coding.values) if is_suspect else ()
        facts = mask_facts(mask, len(dataset.classes), seams)
        journal.hold(facts.fingerprint, mask.labels.nbytes, lambda: mask.labels)
        return facts

    return journal.once(digest("labels", stamps, repr(coding)), MaskFacts, look)


def mask_facts(mask: Mask, classes: int, seams: tuple[int, ...] = ()) -> MaskFacts:
    """What is kept of a `mask` with this many `classes`."""
    labels = mask.labels
    counts = [int(np.count_nonzero(labels == label)) for label in range(min(classes, UNLABELLED))]
    return MaskFacts(
        fingerprint=digest_array(labels),
        shape=labels.shape,
        counts=tuple(counts),
        has_undrawn=mask.has_undrawn,
        is_blended=mask.is_blended,
        palette=mask.palette,
        seams=seams,
    )


def with_background(dataset: Dataset, masks: Masks) -> Dataset:
    """The `dataset`, with its undrawn pixels in its first class if that is never drawn."""
    if dataset.coding.undrawn is not None or not any(facts.has_undrawn for _, facts in masks):
        return dataset
    if background_of(dataset.classes) is None or any(facts.counts[0] for _, facts in masks):
        note("What is not drawn is unlabelled. `undrawn: CLASS` in dataset.yaml gives it a class.")
        return dataset
    note(f"{dataset.classes[0]} is never drawn, so it is all that is not drawn.")
    return replace(dataset, coding=replace(dataset.coding, undrawn=0))


def mask_problems(dataset: Dataset, masks: Masks) -> Iterator[str]:
    """A message for each sign that the `masks` do not hold the classes that were drawn."""
    if blended := [source for source, facts in masks if facts.is_blended]:
        note(f"{len(blended)} masks such as {blended[0]} have blended edges, left unlabelled.")

    first: dict[str, tuple[LabelSource, int]] = {}
    for source, facts in masks:
        for colour, label in facts.palette.items():
            other, other_label = first.setdefault(colour, (source, label))
            if other_label != label and other is not source:
                yield (
                    f"{other} and {source} show the colour {colour} for different classes, as "
                    "their palettes are in different orders. Give each class its colour in "
                    "dataset.yaml, as in `classes: {others: black, ic: '#ff0000'}`."
                )
                return

    suspects = {label: source for source, facts in masks for label in facts.seams}
    for label, source in suspects.items():
        if _is_ever_solid(label, masks, dataset.coding):  # If not, it is a class of outlines.
            yield (
                f"In {source}, thin lines of {dataset.classes[label]} run between other classes, "
                "as when a mask is resized with interpolation. Export the masks again with nearest "
                "neighbours, or add `mask_edges: smoothed` to dataset.yaml to leave the edges "
                "unlabelled. If the lines are meant, add `mask_edges: exact`."
            )
            return


def _is_ever_solid(label: int, masks: Masks, coding: Coding) -> bool:
    likeliest = sorted(masks, key=lambda mask: -mask[1].counts[label])
    each = (read_labels(source, coding) for source, _ in likeliest[:20])
    return any((labels[plateaus(labels)] == label).any() for labels in each)
