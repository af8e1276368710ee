"""Read a store."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fusion.alignment.labels import warp_labels
from fusion.alignment.result import Alignment
from fusion.alignment.transform import Transform
from fusion.io.boxes import Boxes, boxes_of_mask
from fusion.io.labels import background_of
from fusion.store.container import Container
from fusion.store.manifest import BoardRecord, SceneLayout, group_path
from fusion.store.scene import Window
from registry import UNLABELLED, FusionError, Georeference, unknown


@dataclass(frozen=True)
class StoredModality:
    name: str
    channels: int
    wavelengths: tuple[float, ...] | None
    scale: int
    is_picture: bool = False
    """Its files are photos or other pictures on 0-1, and not spectra."""
    is_8_bit: bool = False
    """They are pictures, and are kept as uint8."""
    parts: tuple[int, ...] = ()
    """How many of the channels each of its files gave, in order."""


@dataclass(frozen=True, eq=False)
class StoredScene:
    """A `Scene` over memory maps."""

    shape: tuple[int, int]
    gains: Mapping[str, float]
    arrays: Mapping[str, np.ndarray]
    masks: tuple[np.ndarray, ...]

    def read(self, rows: slice, columns: slice) -> Window:
        top, bottom, _ = rows.indices(self.shape[0])
        left, right, _ = columns.indices(self.shape[1])
        valid = np.ones((bottom - top, right - left), bool)
        for mask in self.masks:
            valid &= mask[rows, columns]
        values = {}
        for name, array in self.arrays.items():
            scale = len(array) // self.shape[0]
            values[name] = array[top * scale : bottom * scale, left * scale : right * scale]
        return Window(values, valid)

    def cut(self, rows: slice, columns: slice) -> "StoredScene":
        """A rectangle as a scene of its own. Nothing is copied."""
        window = self.read(rows, columns)
        return StoredScene(window.valid.shape, self.gains, window.values, (window.valid,))


class Store:
    """A prepared dataset. It can be pickled, and each process opens the file for itself.

    A `grid` is the name of the modality whose own pixels are meant; None means the frame.

    Args:
        path: The file that `prepare` wrote.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        container = Container(Path(path))
        self._opened: tuple[int, Container] | None = (os.getpid(), container)
        self.manifest = manifest = container.manifest()

        self.fingerprint = manifest.fingerprint
        self.classes = manifest.classes
        self.has_boxes = manifest.has_boxes
        is_background = not self.has_boxes and self.classes and background_of(self.classes) == 0
        self.box_classes = self.classes[1:] if is_background else self.classes
        """What the labels of `boxes` stand for: the classes, less a mask's background."""
        self.is_scene = manifest.scene is not None
        """Its only board is one large scene, which is split by pixels."""
        self.scene_layout = manifest.scene or SceneLayout(maps=(), split_seed=0)
        self.simulated = manifest.simulated
        self.preparation = manifest.preparation
        self.frame = manifest.preparation.frame
        self.modalities = {
            name: StoredModality(
                name,
                kept.channels,
                kept.bands.wavelengths,
                kept.scale,
                kept.is_picture,
                kept.is_8_bit,
                kept.parts,
            )
            for name, kept in manifest.preparation.modalities.items()
            if name not in manifest.targets
        }
        self.targets = manifest.targets
        """Real-valued maps that a task can learn. `scene` reads them as it does modalities."""
        self.boards = tuple(board.id for board in manifest.boards)
        self.split_sets = tuple(manifest.split_sets)
        self.label_sets = tuple(manifest.label_sets)
        self._indices = {board: index for index, board in enumerate(self.boards)}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": None}

    def record(self, board: str) -> BoardRecord:
        """Sizes, fingerprints, homographies and class counts, all without reading an array."""
        if self.is_scene:  # Whichever of its samples or regions is meant.
            return self.manifest.boards[0]
        if board not in self._indices:
            raise unknown("board", board, self.boards)
        return self.manifest.boards[self._indices[board]]

    def group(self, board: str) -> str:
        """What several boards, or regions of a scene, share if they are not separate evidence."""
        return board.partition(",")[0] if self.is_scene else self.record(board).group

    def board_fingerprints(self, board: str) -> set[str]:
        """Of the frame's source pixels, whatever the file's name, interleave and options."""
        record = self.record(board)
        return {record.fingerprints[self.frame], record.pixels.get(self.frame, "")} - {""}

    def georeference(self, board: str, grid: str | None = None) -> Georeference | None:
        """Where a sample's grid lies on the Earth, if its file said."""
        return self.record(board).georeferences.get(self._grid(grid))

    def aligned(self, board: str) -> bool:
        return self.record(board).aligned

    def split(self, name: str | None = None) -> dict[str, tuple[str, ...]]:
        """The labelled boards of train, val and test, those that are not `aligned` included."""
        return dict(self.manifest.split_sets[_chosen("split", name, self.split_sets)])

    def label_grids(self, label_set: str | None = None) -> tuple[str, ...]:
        if label_set is None and not self.label_sets:
            return ()
        return self.manifest.label_sets[_chosen("label set", label_set, self.label_sets)]

    def scene(self, board: str, modalities: Sequence[str], grid: str | None = None) -> StoredScene:
        """On the frame, one validity mask serves whichever modalities are asked for."""
        record, grid = self.record(board), self._grid(grid)
        others = [self._grid(name) for name in modalities if name != grid]
        if others and grid != self.frame:
            raise FusionError(
                f"Only {grid} lies on the {grid} grid. To use {others[0]} too, "
                f"work on the frame's grid, {self.frame}."
            )
        if others:
            self._require_aligned(record)

        groups = {grid: self._path(board, "native", grid)}
        if grid == self.frame and record.aligned:
            groups |= {name: self._path(board, "aligned", name) for name in record.placements}
        masks = (self._container.optional(f"{group}/valid") for group in groups.values())
        return StoredScene(
            shape=record.shapes[grid],
            gains={name: 1 / self.preparation.modalities[name].divisor for name in modalities},
            arrays={name: self._container.array(f"{groups[name]}/values") for name in modalities},
            masks=tuple(mask for mask in masks if mask is not None),
        )

    def labels(
        self,
        board: str,
        label_set: str | None = None,
        grid: str | None = None,
        drawn_on: str | None = None,
    ) -> np.ndarray:
        """Read-only uint8 labels: those drawn on `grid`, or else another grid's, warped."""
        if self.has_boxes:
            raise FusionError(
                f"{self.path} is labelled with boxes, and this needs masks. "
                "Choose a recipe for boxes, such as `detect`."
            )
        label_set, source = self._drawn(board, label_set, grid, drawn_on)
        labels = self._container.array(self._path(board, "labels", label_set, source, "values"))
        return self._moved(labels, board, source, self._grid(grid), UNLABELLED)

    def label_map(self, part: str) -> np.ndarray:
        """The read-only uint8 labels that one scene's published split gives to this part."""
        label_set = self.scene_layout.label_set(_chosen("label map", part, self.scene_layout.maps))
        return self._container.array(group_path(0, "labels", label_set, self.frame, "values"))

    def boxes(
        self,
        board: str,
        label_set: str | None = None,
        grid: str | None = None,
        drawn_on: str | None = None,
    ) -> Boxes:
        """The boxes on `grid`, labelled by `box_classes`. Masks give one for each component."""
        if not self.has_boxes:
            values = range(len(self.classes) - len(self.box_classes), len(self.classes))
            return boxes_of_mask(self.labels(board, label_set, grid, drawn_on), values)

        _, source = self._drawn(board, label_set, grid, drawn_on)
        record, grid = self.record(board), self._grid(grid)
        path = self._path(board, "boxes", source, "values")
        boxes = Boxes.from_rows(self._container.array(path) if record.boxes else [])
        if source != grid:
            transform = self._between(board, source, grid)
            boxes = boxes.moved(transform.forward).clipped(record.shapes[grid])
        return boxes[boxes.areas > 0]

    def board_mask(self, board: str, grid: str | None = None) -> np.ndarray | None:
        """True on the board and false on the background, or None if the dataset has no masks."""
        grid, grids = self._grid(grid), self.record(board).masks
        if not grids:
            return None
        source = self._nearest(grid, grids)
        mask = self._container.array(self._path(board, "mask", source, "values"))
        return self._moved(mask.view(np.uint8), board, source, grid, 0).view(bool)

    def homography(self, board: str, modality: str) -> np.ndarray:
        """The best planar part of `alignment`."""
        return self.alignment(board, modality).homography

    def alignment(self, board: str, modality: str) -> Alignment:
        """The whole model from a modality's pixel centres to the frame's."""
        if self._grid(modality) == self.frame:
            return Alignment(np.eye(3), True, 1.0)
        self._require_aligned(self.record(board))
        return self.record(board).placements[modality].alignment

    @property
    def _container(self) -> Container:
        if self._opened is None or self._opened[0] != os.getpid():
            container = Container(self.path)
            if container.manifest().fingerprint != self.fingerprint:
                raise FusionError(
                    f"{self.path} was replaced while in use. Start the command again."
                )
            self._opened = (os.getpid(), container)
        return self._opened[1]

    def _path(self, board: str, *parts: str) -> str:
        return group_path(self._indices[board], *parts)

    def _grid(self, name: str | None) -> str:
        return _chosen("modality", name or self.frame, (*self.modalities, *self.targets))

    def _drawn(
        self, board: str, label_set: str | None, grid: str | None, drawn_on: str | None
    ) -> tuple[str, str]:
        """The label set that is meant, and the grid whose labels serve for `grid`."""
        if not self.record(board).class_pixels:
            raise FusionError(
                f"{board} of {self.path} has no labels. Add them to the dataset and prepare again."
            )
        label_set = _chosen("label set", label_set, self.label_sets)
        grids = self.label_grids(label_set)
        source = drawn_on or self._nearest(self._grid(grid), grids)
        return label_set, _chosen("grid with labels", source, grids)

    def _between(self, board: str, source: str, grid: str) -> Transform:
        to_frame, from_grid = (self.alignment(board, name).transform for name in (source, grid))
        return to_frame.then(from_grid.inverse)

    def _nearest(self, grid: str, grids: tuple[str, ...]) -> str:
        return next(name for name in (grid, self.frame, *grids) if name in grids)

    def _moved(self, mask: np.ndarray, board: str, source: str, grid: str, fill: int) -> np.ndarray:
        if source == grid:
            return mask
        transform = self._between(board, source, grid)
        return warp_labels(mask, transform, self.record(board).shapes[grid], fill)

    def _require_aligned(self, record: BoardRecord) -> None:
        if not record.aligned:
            raise FusionError(
                f"Board {record.id} of {self.path} is not aligned, so its modalities cannot be "
                "used together. Give it points in dataset.yaml, and prepare it again."
            )


def open_store(data: str | Path | Store) -> Store:
    return data if isinstance(data, Store) else Store(data)


def _chosen(kind: str, name: str | None, names: tuple[str, ...]) -> str:
    if name is not None and name not in names:
        raise unknown(kind, name, names)
    return name or names[0]
