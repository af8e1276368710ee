"""A dataset as a source reader describes it: where its files are, before any is opened."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fusion.alignment.result import Alignment
from fusion.io.annotations import Annotation
from fusion.io.labels import Coding, LabelSource
from fusion.io.locations import Location
from fusion.io.raw import Reading
from fusion.store.manifest import SceneLayout
from registry import FusionError

PARTS = ("train", "val", "test")

Split = dict[str, tuple[str, ...]]
"""Board ids by part. A part that is absent is drawn by `splits.completed`."""


@dataclass(frozen=True, eq=False)
class Camera:
    """What holds for one modality on every board."""

    registered: bool = False
    is_checked: bool = False
    scale: int | None = None
    rig: np.ndarray | bool = False
    """A fixed rig's homography, or True to measure it on the first board that aligns."""
    aligner: str | dict[str, Any] | None = None
    is_shared: bool = False
    """One file serves every board, as a golden template does."""
    shares_references: bool = False
    is_target: bool = False


@dataclass(frozen=True)
class Capture:
    """One modality of one board."""

    path: Location
    reading: Reading
    stacked: tuple[Location, ...] = ()
    """Further files, whose bands follow those of `path`."""

    @property
    def paths(self) -> tuple[Location, ...]:
        return (self.path, *self.stacked)


@dataclass(frozen=True)
class Drawing:
    """A board's boxes, and the modality that they are drawn on."""

    grid: str
    read: Callable[[], Annotation]


@dataclass(frozen=True)
class Board:
    id: str
    group: str
    captures: Mapping[str, Capture]
    labels: Mapping[tuple[str, str], LabelSource] = field(default_factory=dict)
    """By label set and by the modality that they are drawn on. Empty for an unlabelled board."""
    masks: Mapping[str, Location] = field(default_factory=dict)
    alignments: Mapping[str, Alignment] = field(default_factory=dict)
    """Those that the user gave, by modality."""
    boxes: Drawing | None = None
    """In place of `labels`."""


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: tuple[str, ...]
    coding: Coding
    frame: str
    cameras: Mapping[str, Camera]
    boards: tuple[Board, ...]
    label_sets: Mapping[str, tuple[str, ...]]
    """For each label set, the modalities that it is drawn on."""
    split_sets: Mapping[str, Split]
    split_seed: int = 0
    pixel_size_mm: float | None = None
    simulated: bool = False
    scene: SceneLayout | None = None
    """Given if the only board is one large scene."""
    targets: tuple[str, ...] = ()
    """The modalities that hold what is to be predicted, and are never an input."""
    left_out: frozenset[str] = frozenset()
    """Boards that the dataset passes over on purpose."""
    problems: tuple[str, ...] = ()
    """What the reader found wrong. They are reported together with the files' own problems."""


def refuse(problems: Iterable[str], name: str) -> None:
    """Raise one error for all of a dataset's problems, if it has any."""
    found = list(dict.fromkeys(problems))
    if len(found) == 1:
        raise FusionError(found[0])
    if found:
        more = [f"and {len(found) - 200} more"] if len(found) > 200 else []
        raise FusionError("\n- ".join([f"{name} has {len(found)} problems:", *found[:200], *more]))


def some(names: Iterable[object], limit: int = 8) -> str:
    """A list for a message, cut short when it is long."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more
