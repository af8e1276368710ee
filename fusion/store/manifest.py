"""What a store says about itself, and where its arrays are. docs/store.md gives the format."""

import numpy as np
from pydantic import Field

from fusion.alignment.result import CONTRADICTED, Alignment
from fusion.alignment.saved import SavedDistortion
from fusion.store.preparation import Matrix, Preparation, Record
from registry import Georeference

FORMAT = "pcb-fusion store"
VERSION = 2
"""Every earlier version opens too, since each field that was added has a default."""


class Placement(Record):
    """How a board's modality lies on the frame."""

    homography: Matrix
    ok: bool
    score: float
    reason: str
    distortion: SavedDistortion | None = None
    significance: float | None = None

    @classmethod
    def of(cls, alignment: Alignment) -> "Placement":
        return cls(
            homography=alignment.homography.tolist(),
            ok=bool(alignment.ok),
            score=alignment.score,
            reason=alignment.reason,
            distortion=alignment.saved_distortion,
            significance=alignment.significance,
        )

    @property
    def is_contradicted(self) -> bool:
        """Given by the user, although the pictures match elsewhere."""
        return CONTRADICTED in self.reason

    @property
    def alignment(self) -> Alignment:
        distortion = self.distortion.unpacked() if self.distortion else None
        homography = np.array(self.homography)
        return Alignment(
            homography, self.ok, self.score, self.reason, None, distortion, self.significance
        )


class BoardRecord(Record):
    id: str
    group: str
    shapes: dict[str, tuple[int, int]]
    fingerprints: dict[str, str]
    pixels: dict[str, str] = Field(default_factory=dict)
    """As `fingerprints`, but the same in any interleave and byte order."""
    georeferences: dict[str, Georeference] = Field(default_factory=dict)
    placements: dict[str, Placement]
    """For every modality but the frame."""
    class_pixels: dict[str, dict[str, tuple[int, ...]]]
    """By label set and by the modality that the labels are drawn on. Empty if unlabelled.

    Of boxes, their summed area.
    """
    masks: tuple[str, ...]
    boxes: int | None = None
    """How many boxes it has, if it is labelled with boxes."""

    @property
    def aligned(self) -> bool:
        return all(placement.ok for placement in self.placements.values())


class SceneLayout(Record):
    """How a store of one scene is labelled."""

    maps: tuple[str, ...]
    """The splits that have a published label map. Without any, the scene is split when used."""
    split_seed: int

    def label_set(self, part: str) -> str:
        """The name under which a map is kept. The first is what the store shows as its labels."""
        return "default" if part == self.maps[0] else f"{part}_map"


class Manifest(Record):
    fingerprint: str
    classes: tuple[str, ...]
    simulated: bool
    preparation: Preparation
    label_sets: dict[str, tuple[str, ...]]
    split_sets: dict[str, dict[str, tuple[str, ...]]]
    boards: tuple[BoardRecord, ...]
    scene: SceneLayout | None = None
    draws: dict[str, str] | None = None
    """For each split, the parts that were drawn and the seed. Older stores do not say."""
    targets: tuple[str, ...] = ()

    @property
    def has_boxes(self) -> bool:
        return any(board.boxes is not None for board in self.boards)


def group_path(index: int, *parts: str) -> str:
    """Boards are numbered, since an id may hold any text."""
    return "/".join(["boards", str(index), *parts])
