"""What goes into a store: its manifest, and its arrays with the way to compute each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fusion.alignment.transform import Transform
from fusion.io.labels import read_board_mask, read_labels
from fusion.store.building.alignment_page import Pair
from fusion.store.building.journal import digest, digest_array
from fusion.store.building.plan import Plan
from fusion.store.building.splits import draws
from fusion.store.building.survey import Surveyed
from fusion.store.container import Slot
from fusion.store.layers import Layer, is_on_grid
from fusion.store.manifest import BoardRecord, Manifest, Placement, group_path
from fusion.store.preparation import Preparation


@dataclass(frozen=True)
class Piece:
    """A group of the file, with `values` and perhaps `valid`. Equal keys mean equal contents."""

    path: str
    key: str
    slots: Mapping[str, Slot]
    open: Callable[[], Layer | np.ndarray]


@dataclass(frozen=True)
class Contents:
    """All that a store is to hold."""

    manifest: Manifest
    pieces: list[Piece] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    """Second names, for pictures that lie on the frame's grid as they are."""


def size_of(pieces: Sequence[Piece]) -> int:
    """The bytes that the `pieces` take."""
    return sum(slot.size for piece in pieces for slot in piece.slots.values())


def list_contents(plan: Plan, pairs: Sequence[Pair]) -> Contents:
    """The contents of the store of a `plan`, whose alignments are the `pairs`."""
    contents = Contents(make_manifest(plan, pairs), list(unaligned_pieces(plan)))
    for index, (found, record) in enumerate(
        zip(plan.boards, contents.manifest.boards, strict=True)
    ):
        for name, placement in record.placements.items() if record.aligned else ():
            _add_aligned(contents, plan, index, found, name, placement)
    return contents


def unaligned_pieces(plan: Plan) -> Iterator[Piece]:
    """Every modality, label set and board mask on its own grid."""
    for index, found in enumerate(plan.boards):
        for name, facts in found.captures.items():
            treatment = plan.treatments[name]
            slots = {"values": Slot((*facts.shape, treatment.channels), treatment.dtype)}
            if not facts.is_8_bit:
                slots["valid"] = Slot(facts.shape, "bool")
            path = group_path(index, "native", name)
            yield Piece(path, plan.key(found, name), slots, partial(_layer, plan, found, name))
        for key, mask in found.labels.items():
            read = partial(_labels, plan, found, key)
            slots = {"values": Slot(mask.shape, "uint8")}
            yield Piece(group_path(index, "labels", *key), mask.fingerprint, slots, read)
        for grid, mask in found.masks.items():
            read = partial(read_board_mask, found.board.masks[grid])
            slots = {"values": Slot(mask.shape, "bool")}
            yield Piece(group_path(index, "mask", grid), mask.fingerprint, slots, read)
        for grid, boxes in found.boxes.items():
            if len(rows := boxes.rows()):  # HDF5 gives an empty array no place in the file.
                slots = {"values": Slot(rows.shape, "float32")}
                yield Piece(group_path(index, "boxes", grid), digest_array(rows), slots, boxes.rows)


def _add_aligned(
    contents: Contents, plan: Plan, index: int, found: Surveyed, name: str, placement: Placement
) -> None:
    facts, treatment = found.captures[name], plan.treatments[name]
    grid, scale = found.captures[plan.dataset.frame].shape, treatment.scale
    path, transform = group_path(index, "aligned", name), placement.alignment.transform
    if is_on_grid(facts.shape, transform, grid, scale) and (scale == 1 or facts.is_8_bit):
        contents.links[path] = group_path(index, "native", name)
        return

    slots = {
        "values": Slot((grid[0] * scale, grid[1] * scale, treatment.channels), treatment.dtype),
        "valid": Slot(grid, "bool"),
    }
    key = digest(plan.key(found, name), placement.distortion or placement.homography, grid, scale)
    layer = partial(_layer, plan, found, name, transform, grid)
    contents.pieces.append(Piece(path, key, slots, layer))


def _labels(plan: Plan, found: Surveyed, key: tuple[str, str]) -> np.ndarray:
    held = plan.held.get(found.labels[key].fingerprint)
    return read_labels(found.board.labels[key], plan.dataset.coding) if held is None else held


def _layer(
    plan: Plan,
    found: Surveyed,
    name: str,
    transform: Transform | None = None,
    grid: tuple[int, int] | None = None,
) -> Layer:
    return Layer(plan.raster(found, name), plan.treatments[name], transform, grid)


def make_manifest(plan: Plan, pairs: Sequence[Pair]) -> Manifest:
    """What the store of a `plan`, with these aligned `pairs`, says about itself."""
    dataset = plan.dataset
    placements: dict[str, dict[str, Placement]] = {board.id: {} for board in dataset.boards}
    for pair in pairs:
        placements[pair.board][pair.modality] = pair.placement

    # Made from what went into each alignment, since its last digits differ between machines.
    # The 1 is not the format's version: the same data must keep its fingerprint in every format.
    fingerprint = digest(
        (1, dataset.classes, dataset.frame, dataset.simulated, dataset.pixel_size_mm),
        [(name, kept.scale, kept.registered) for name, kept in plan.treatments.items()],
        [(board.id, board.group) for board in dataset.boards],
        [(piece.path, piece.key) for piece in unaligned_pieces(plan)],
        [(pair.key, pair.placement.ok) for pair in pairs],
        plan.split_sets,
        *([dataset.scene] if dataset.scene else []),
        *dataset.targets,
    )
    return Manifest(
        fingerprint=fingerprint,
        classes=dataset.classes,
        simulated=dataset.simulated,
        preparation=Preparation(
            frame=dataset.frame, modalities=plan.treatments, pixel_size_mm=dataset.pixel_size_mm
        ),
        label_sets=dict(dataset.label_sets),
        split_sets=plan.split_sets,
        draws=draws(dataset),
        scene=dataset.scene,
        targets=dataset.targets,
        boards=tuple(
            _board_record(found, placements[found.board.id], len(dataset.classes))
            for found in plan.boards
        ),
    )


def _board_record(found: Surveyed, placements: dict[str, Placement], classes: int) -> BoardRecord:
    class_pixels: dict[str, dict[str, tuple[int, ...]]] = {}
    for (label_set, grid), facts in found.labels.items():
        class_pixels.setdefault(label_set, {})[grid] = facts.counts
    for grid, boxes in found.boxes.items():
        areas = np.bincount(boxes.labels, np.ceil(boxes.areas), classes)[:classes]
        class_pixels["default"] = {grid: tuple(areas.astype(int).tolist())}
    return BoardRecord(
        id=found.board.id,
        group=found.board.group,
        shapes={name: facts.shape for name, facts in found.captures.items()},
        fingerprints={name: facts.fingerprint for name, facts in found.captures.items()},
        pixels={name: facts.pixels for name, facts in found.captures.items()},
        georeferences={n: f.georeference for n, f in found.captures.items() if f.georeference},
        placements=placements,
        class_pixels=class_pixels,
        masks=tuple(found.masks),
        boxes=next(map(len, found.boxes.values()), None),
    )
