"""One scene handed out as samples, so that nothing downstream needs to know that it is one.

Each split has its own samples: the whole scene, or tiles of a large one, with only that split's
labels. A test sample is predicted once and scored region by region.
"""

import base64
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from fusion.data.division import Division, divide
from fusion.data.hiding import Cover, Covered
from fusion.data.regions import only
from fusion.io.boxes import Boxes
from fusion.io.raster import strips
from fusion.recipe.schema import DataConfig
from fusion.store.dataset import PARTS
from fusion.store.reader import Store
from fusion.store.scene import Scene
from registry import FusionError, unknown

WHOLE_SIDE = 2048
"""A scene with a longer side is cut into tiles."""
TILE = 1024
CONTEXT = 128
"""A tile's window reaches this far beyond its labels. It is a multiple of any usual stride."""
OVERLAP = (
    "Training crops overlap test pixels, as is usual with {}. Their labels are unseen, but the "
    "score is higher than it would be on new ground."
)

Rectangle = tuple[slice, slice]


@dataclass(frozen=True)
class Sample:
    """A split's pixels inside `core`, or those of one region, with all of `window` in view."""

    part: str
    core: Rectangle
    window: Rectangle
    region: int | None = None


class SceneSamples:
    """What `Selection` reads from. Its methods of the same names say what these return."""

    unlabelled = frozenset[str]()

    def __init__(self, store: Store, data: DataConfig) -> None:
        if data.grid:
            raise FusionError("One scene is split on its frame. Set data.grid=null.")
        self.store, self.data = store, data
        (self._name,) = store.boards
        self._covers: dict[str, Cover] = {}

    @cached_property
    def division(self) -> Division:
        return divide(self.store, self.data)

    @cached_property
    def splits(self) -> dict[str, tuple[str, ...]]:
        samples = self._samples.items()
        return {part: tuple(name for name, own in samples if own.part == part) for part in PARTS}

    @property
    def caveat(self) -> str | None:
        if self.division.hidden is not None or not self.splits["train"]:
            return None
        return OVERLAP.format("pixels drawn by class" if self.data.per_class else "published maps")

    def why_empty(self, split: str) -> str:
        return (
            f"The scene of {self.store.path} has no labelled pixel in {split!r}. "
            "See its labels, data.validation and data.margin."
        )

    def regions(self, sample: str) -> list[str]:
        return list(self._regions.get(sample, [sample]))

    def scene(self, sample: str, modalities: Sequence[str]) -> Scene:
        own, hidden = self._sample(sample), self.division.hidden
        scene = self.store.scene(self._name, modalities).cut(*own.window)
        if hidden is None or own.part == "test":
            return scene
        if sample not in self._covers:
            self._covers[sample] = Cover(hidden[own.window])
        return Covered(scene, self._covers[sample])

    def labels(self, sample: str, drawn_on: str | None) -> np.ndarray:
        own, labels = self._sample(sample), self.division.labels
        if drawn_on and not self.store.scene_layout.maps:
            labels = self.store.labels(self._name, self.data.labels, None, drawn_on)
        counts = self.division.parts[own.part][own.core]
        if own.region:
            counts = counts & (self.division.regions[own.core] == own.region)
        around = [
            (inner.start - outer.start, outer.stop - inner.stop)
            for inner, outer in zip(own.core, own.window, strict=True)
        ]
        return only(labels[own.window], np.pad(counts, around))

    def boxes(self, sample: str, drawn_on: str | None) -> Boxes:
        raise FusionError(
            f"{self.store.path} is one scene, which is split by pixels and has no boxes. "
            "Choose a recipe that segments, such as `fused`."
        )

    def board_mask(self, sample: str) -> np.ndarray | None:
        mask = self.store.board_mask(self._name)
        return None if mask is None else mask[self._sample(sample).window]

    def fingerprints(self, samples: Sequence[str]) -> set[str]:
        """The scene's fingerprint, and after a space the packed mask of the samples' pixels."""
        pixels = self._pixels(samples)
        packed = base64.b64encode(zlib.compress(np.packbits(pixels).tobytes())).decode()
        return {f"{mark} {packed}" for mark in self.store.board_fingerprints(self._name)}

    def leaked(self, samples: Sequence[str], seen: Collection[str]) -> list[str]:
        test = self._pixels(samples)
        shared = np.zeros_like(test)
        for fingerprint, _, packed in (mark.partition(" ") for mark in seen):
            if fingerprint not in self.store.board_fingerprints(self._name):
                continue
            if not packed:  # It was a whole sample of another store.
                shared |= test
                continue
            pixels = np.frombuffer(zlib.decompress(base64.b64decode(packed)), np.uint8)
            shared |= test & np.unpackbits(pixels, count=test.size).view(bool).reshape(test.shape)
        return [f"{np.count_nonzero(shared):,} pixels of the scene"] if shared.any() else []

    def _pixels(self, samples: Sequence[str]) -> np.ndarray:
        pixels = np.zeros(self.division.labels.shape, bool)
        for own in map(self._sample, samples):
            pixels[own.core] |= self.division.parts[own.part][own.core]
        return pixels

    def _sample(self, name: str) -> Sample:
        if name in self._samples:
            return self._samples[name]
        for regions in self._regions.values():
            if name in regions:
                return regions[name]
        raise unknown("sample", name, self._samples)

    @cached_property
    def _samples(self) -> dict[str, Sample]:
        division = self.division
        masks = division.parts | {"test": division.testable}
        return {
            f"{part}{tile}": Sample(part, core, window)
            for part, mask in masks.items()
            for tile, core, window in _tiles(mask)
        }

    @cached_property
    def _regions(self) -> dict[str, dict[str, Sample]]:
        """By test sample. Up to its first comma, a name says which ground it is."""
        fold = f", fold {self.data.folds.index}" if self.data.folds else ""
        found = {}
        for name in self.splits["test"]:
            sample, tile = self._samples[name], name.removeprefix("test")
            sizes = np.bincount(self.division.regions[sample.core].ravel())
            numbers = (np.flatnonzero(sizes[1:]) + 1).tolist()
            found[name] = {f"region {n}{tile}{fold}": replace(sample, region=n) for n in numbers}
        return found


def _tiles(mask: np.ndarray) -> Iterator[tuple[str, Rectangle, Rectangle]]:
    """The name's ending, core and window of each tile that holds some of the mask."""
    if max(mask.shape) <= WHOLE_SIDE:
        whole = slice(0, mask.shape[0]), slice(0, mask.shape[1])
        yield from [("", whole, whole)] if mask.any() else []
        return
    for number, tile in enumerate(product(*(strips(side, 1, TILE) for side in mask.shape))):
        if not mask[tile].any():
            continue
        cores, windows = [], []
        for axis, (span, side) in enumerate(zip(tile, mask.shape, strict=True)):
            used = span.start + np.flatnonzero(mask[tile].any(1 - axis))
            first, stop = int(used[0]), int(used[-1]) + 1
            cores.append(slice(first, stop))
            start = max(first // CONTEXT - 1, 0) * CONTEXT
            windows.append(slice(start, min(stop + CONTEXT, side)))
        yield f", tile {number}", (cores[0], cores[1]), (windows[0], windows[1])
