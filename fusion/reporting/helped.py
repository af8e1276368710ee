"""Where fusion helped: the pixels that only one modality gets right, and how many fusion keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from fusion.reporting.formats import Cell, Table
from fusion.reporting.pictures import labels_pixels
from fusion.reporting.results import Results, VariantResult
from registry import UNLABELLED

ONLY_COLOURS = ("#2563b0", "#f0a202", "#8e5bd0", "#19b5c4", "#e377c2", "#8a6d1d")
AGREED, GAINED, LOST, WRONG = "#e8ecf1", "#1fa055", "#d92b20", "#79828f"


@dataclass(frozen=True)
class Rivals:
    """A fused variant, and by modality the single-modality variants that it is compared with."""

    fused: VariantResult
    singles: dict[str, VariantResult]

    @property
    def variants(self) -> list[VariantResult]:
        return [*self.singles.values(), self.fused]


class Helped(BaseModel):
    """Pixel counts with the first seed, by true class, by who is right alone, and by the fusion.

    The second axis is each modality as the only one that is right, then several, then none. The
    third is the fused model being wrong, then right.
    """

    format_version: int = 1
    variant: str
    modalities: list[str]
    counts: list[list[list[int]]]

    @property
    def legend(self) -> dict[str, str]:
        """The colour of each kind of pixel on the map."""
        fused, colours = self.variant, colours_of(len(self.modalities))
        kept = {
            f"only {name} is right, and {fused} keeps it": colours[2 * place + 1]
            for place, name in enumerate(self.modalities)
        }
        return kept | {
            f"only {fused} is right": GAINED,
            f"{fused} loses it": LOST,
            "all are wrong": WRONG,
            f"several are right, and so is {fused}": AGREED,
        }


def rivals_of(results: Results, ranking: Sequence[str]) -> Rivals | None:
    """The best variant on validation that is compared with each of its modalities alone.

    Args:
        results: The study.
        ranking: The variants to choose among, the best first.
    """
    if not labels_pixels(results.task):
        return None
    for fused in (results.variants[name] for name in ranking):
        singles: dict[str, VariantResult] = {}
        for name in results.manifest.baselines[fused.name]:
            other = results.variants.get(name)
            if other and len(other.inputs) == 1 and _tested_alike(fused, other):
                singles.setdefault(other.inputs[0], other)
        if len(fused.inputs) > 1 and singles.keys() == set(fused.inputs):
            return Rivals(fused, {name: singles[name] for name in fused.inputs})
    return None


def kinds_of(alone: Sequence[np.ndarray], fused: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each pixel, its place among the last two axes of `Helped.counts`, or `UNLABELLED`.

    Args:
        alone: For each modality, where its own model is right.
        fused: Where the fused model is right.
        truth: The true classes.
    """
    right = np.stack(alone)
    how_many = right.sum(0, np.uint8)
    who = np.where(how_many == 1, right.argmax(0), len(alone) + (how_many == 0))
    return np.where(truth == UNLABELLED, UNLABELLED, 2 * who + fused).astype(np.uint8)


def counted(kinds: np.ndarray, truth: np.ndarray, classes: int, modalities: int) -> np.ndarray:
    """One sample's share of `Helped.counts`.

    Args:
        kinds: What `kinds_of` gave.
        truth: The true classes.
        classes: How many there are.
        modalities: How many single-modality models there are.
    """
    is_labelled, size = truth != UNLABELLED, 2 * (modalities + 2)
    places = truth[is_labelled].astype(int) * size + kinds[is_labelled]
    return np.bincount(places, minlength=classes * size).reshape(classes, -1, 2)


def colours_of(modalities: int) -> list[str]:
    """The map's colour for each value of `kinds_of`.

    Args:
        modalities: How many single-modality models there are.
    """
    only = [(LOST, ONLY_COLOURS[place % len(ONLY_COLOURS)]) for place in range(modalities)]
    return [colour for pair in (*only, (LOST, AGREED), (WRONG, GAINED)) for colour in pair]


def helped_table(helped: Helped, classes: Sequence[str]) -> Table:
    """For each class, the share of its pixels of each kind, and how much of that fusion gets right.

    Args:
        helped: The counts.
        classes: The names of the classes.
    """
    counts = np.array(helped.counts)
    by_class: Mapping[str, np.ndarray] = dict(zip(classes, counts, strict=True))
    kinds = [f"only {name} right" for name in helped.modalities]
    kinds += ["both right", "neither right"] if len(kinds) == 2 else ["several right", "none right"]
    fates = ["kept"] * (len(kinds) - 1) + ["gained"]

    header = ["class", "pixels"]
    for kind, fate in zip(kinds, fates, strict=True):
        header += [kind, f"{fate} ({kind.removesuffix(' right')})"]
    rows: list[list[Cell]] = []
    for name, own in [*by_class.items(), ("all classes", counts.sum(0))]:
        if total := int(own.sum()):
            rows.append([name, total])
            for wrong, right in own.tolist():
                pixels = wrong + right
                rows[-1] += [100 * pixels / total, 100 * right / pixels if pixels else None]
    return Table("helped", f"What {helped.variant} makes of it, in per cent", header, rows, 1)


def _tested_alike(first: VariantResult, second: VariantResult) -> bool:
    ours, theirs = (
        [(run.entry.seed, run.entry.fold, set(run.test.per_board)) for run in own.first_runs]
        for own in (first, second)
    )
    return ours == theirs and first.labels == second.labels
