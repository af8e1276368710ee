"""A dataset of the user's own, as its dataset.yaml describes it."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from fusion.alignment.manual import from_matrix, from_points
from fusion.alignment.result import Alignment
from fusion.io.annotations import Annotation, read_yolo
from fusion.io.console import note
from fusion.io.documents import validated
from fusion.io.formats import PICTURES
from fusion.io.labels import LabelSource
from fusion.io.locations import Location
from fusion.io.raw import Reading
from fusion.io.shapes import Sheet
from fusion.store.dataset import Board, Camera, Capture, Dataset, Drawing, Split, some
from fusion.store.pairing import read_alignment
from fusion.store.sources.described_splits import listed_splits, own_split
from fusion.store.sources.drawn import DrawnLabels, is_drawn, note_crowds
from fusion.store.sources.grouping import grouped
from fusion.store.sources.names import Names
from fusion.store.sources.one_scene import as_one_sample, as_scene, is_one_scene
from fusion.store.sources.patterns import ID, Finder, in_order
from fusion.store.sources.schema import AlignmentEntry, DatasetFile, ModalityEntry
from registry import FusionError, unknown

Found = TypeVar("Found")


def read_described(description: object, root: Location, name: str) -> Dataset:
    """`description` holds dataset.yaml's keys, and its patterns start at `root`."""
    file = validated(DatasetFile, description, name)
    if is_one_scene(file, name):
        return as_scene(_Describer(as_one_sample(file), root, name).dataset(), file)
    return _Describer(file, root, name).dataset()


class _Describer:
    """Finds a description's files, and gathers its problems instead of stopping at the first."""

    def __init__(self, file: DatasetFile, root: Location, name: str) -> None:
        self.file, self.root, self.name = file, root, name
        self.problems: list[str] = []
        self.frame = self._modality(file.frame or self._likely_frame(), "frame")

        label_sets = {"default": file.labels or file.boxes, **file.label_sets}
        self.patterns = {
            (label_set, grid and self._modality(grid, "labels")): pattern
            for label_set, patterns in label_sets.items()
            for grid, pattern in patterns.items()
        }
        self.masks = {
            self._modality(grid or self.frame, "board_masks"): pattern
            for grid, pattern in file.board_masks.items()
        }

        entries = file.modalities.values()
        self.required = [*(path for one in entries for path in one.path), *self.patterns.values()]
        references = [str(path) for e in entries for path in (e.white, e.dark) if path]
        self.finder = Finder(root, [*self.required, *self.masks.values(), *references])
        self.on_disk = {board for pattern in self.required for board in self.finder.ids(pattern)}
        self.names = cache(lambda: Names({one: self.finder.files(one) for one in self.on_disk}))
        self.splits = listed_splits(file, root, self.names)
        self.coding = file.coding

    def dataset(self) -> Dataset:
        ids = self._ids()
        entries = self.file.modalities.items()
        captures = {
            board: self._each(board, {n: partial(self._capture, e, board) for n, e in entries})
            for board in ids
        }
        finders = self._label_finders(captures)
        wanted = [board for board in ids if board not in self.file.unlabelled]
        labels = {
            board: self._each(board, {key: partial(find, board) for key, find in finders.items()})
            for board in wanted
        }
        boards = tuple(self._board(one, captures[one], labels.get(one, {})) for one in ids)
        cameras = {name: self._camera(entry) for name, entry in self.file.modalities.items()}
        self.problems += self._unknown_ids(set(ids))
        groups = self._groups()
        dataset = Dataset(
            name=self.name,
            classes=tuple(self.file.classes),
            coding=self.coding,
            frame=self.frame,
            cameras=cameras,
            boards=boards,
            label_sets={
                name: tuple(grid for owner, grid in finders if owner == name) for name, _ in finders
            },
            split_sets=self._split_sets(boards, labels),
            split_seed=self.file.split_seed,
            pixel_size_mm=self.file.pixel_size_mm,
            simulated=self.file.simulated,
            targets=self.file.targets,
            left_out=frozenset({*self.on_disk, *self.file.exclude} - {*ids}),
            problems=tuple(self.problems),
        )
        return grouped(dataset, self.file.group_by, groups)

    def _label_finders(
        self, captures: dict[str, dict[str, Capture]]
    ) -> dict[tuple[str, str], Callable[[str], LabelSource]]:
        """By label set and grid, the way to a sample's labels. Shapes tell their own grid."""
        finders: dict[tuple[str, str], Callable[[str], LabelSource]] = {}
        for (label_set, grid), pattern in self.patterns.items():
            if not is_drawn(pattern):
                finders[label_set, grid or self.frame] = partial(self.finder.find, pattern)
                continue
            drawn = DrawnLabels(pattern, self.finder, captures, self.on_disk - captures.keys())
            grid = grid or (self.frame if self.file.label_maps else drawn.grid(self.frame))
            finders[label_set, grid] = partial(drawn.sheet, grid=grid)
        return finders

    def _split_sets(self, boards: tuple[Board, ...], labels: dict[str, dict]) -> dict[str, Split]:
        sources = ((board, one) for board, own in labels.items() for one in own.values())
        sheets = {board: one for board, one in sources if isinstance(one, Sheet)}
        if self.file.boxes:
            note_crowds(sheets.values())
        has_only_targets = self.file.targets and not self.patterns
        labelled = {one.id: one for one in boards if has_only_targets or labels.get(one.id)}
        if not self.splits:
            return {"default": own_split([*labelled.values()], sheets, self.root, self.names)}
        return {
            name: {part: tuple(filter(labelled.get, ids)) for part, ids in split.items()}
            for name, split in self.splits.items()
        }

    def _likely_frame(self) -> str:
        modalities = {name: e for name, e in self.file.modalities.items() if not e.target}
        cubes = [name for name, e in modalities.items() if not e.path[0].lower().endswith(PICTURES)]
        for candidates in (list(modalities), [name for name in modalities if name == "hsi"], cubes):
            if len(candidates) == 1:
                return candidates[0]
        raise FusionError(
            f"{self.name} does not say onto whose grid the others are aligned. "
            f"Add `frame:` with one of {', '.join(modalities)}."
        )

    def _modality(self, name: str, key: str) -> str:
        if name not in self.file.modalities:
            raise FusionError(
                f"{self.name}, {key}: {unknown('modality', name, self.file.modalities)}"
            )
        return name

    def _listed(self) -> Iterator[str]:
        for split in self.splits.values():
            yield from (board for boards in split.values() for board in boards)

    def _ids(self) -> list[str]:
        listed = [*(self.file.ids or self._listed())]
        ids = {*(listed or self.on_disk), *self.file.unlabelled} - {*self.file.exclude}
        if not ids:
            raise FusionError(
                f"{self.name} finds no board: nothing matches {some(self.required)}. "
                f"Paths start at {self.root}, and {ID} stands for a board's name."
            )
        if not self.file.ids and (left := self.on_disk - ids - {*self.file.exclude}):
            note(f"In no split, so left out: {some(in_order(left))}.")
        return in_order(ids)

    def _unknown_ids(self, known: set[str]) -> Iterator[str]:
        mentions = {
            "splits": set(self._listed()) - set(self.file.exclude),
            "groups": (board for boards in self.file.groups.values() for board in boards),
            "alignments": self.file.alignments,
            "exclude": self.file.exclude,
        }
        for key, boards in mentions.items():
            if strays := in_order(
                set(boards) - known - (set() if key == "splits" else self.on_disk)
            ):
                yield f"{self.name}: `{key}` names {some(strays)}, but there is no such board."
        if both := set(self._listed()) & set(self.file.unlabelled):
            yield f"{self.name}: {some(in_order(both))} is unlabelled, so it can be in no split."

    def _groups(self) -> dict[str, str]:
        groups: dict[str, str] = {}
        for group, boards in self.file.groups.items():
            for board in boards:
                if groups.setdefault(board, group) != group:
                    self.problems.append(
                        f"Board {board} is in the groups {groups[board]} and {group}. Merge them."
                    )
        return groups

    def _board(
        self, board: str, captures: dict[str, Capture], labels: dict[tuple[str, str], LabelSource]
    ) -> Board:
        given = self.file.alignments.get(board, {})
        masks = {grid: partial(self.finder.find, one, board) for grid, one in self.masks.items()}
        drawings = (self._drawing(grid, source) for (_, grid), source in labels.items())
        return Board(
            id=board,
            group=board,
            captures=captures,
            labels={} if self.file.boxes else labels,
            boxes=next(drawings, None) if self.file.boxes else None,
            masks=self._each(board, masks),
            alignments=self._each(board, {n: partial(self._given, n, e) for n, e in given.items()}),
        )

    def _drawing(self, grid: str, source: LabelSource) -> Drawing:
        if isinstance(source, Sheet):
            return Drawing(grid, partial(Annotation.of, source, self.coding.names))
        return Drawing(grid, partial(read_yolo, source, len(self.file.classes)))

    def _each(self, board: str, finders: Mapping[Any, Callable[[], Found]]) -> dict[Any, Found]:
        found = {}
        for key, find in finders.items():
            try:
                found[key] = find()
            except FusionError as error:
                self.problems.append(f"Board {board}: {error}")
        return found

    def _capture(self, entry: ModalityEntry, board: str) -> Capture:
        options = {key: getattr(entry, key) for key in Reading.model_fields}
        options["check_values"] &= not entry.target  # A target may be blank, or on any scale.
        for key in ("white", "dark"):
            options[key] = options[key] and self.finder.find(str(options[key]), board)
        if entry.alpha == "mask" and self._reads_alpha(entry):
            options["alpha"] = "ignore"
        first, *stacked = (self.finder.find(pattern, board) for pattern in entry.path)
        return Capture(first, Reading.model_construct(**options), tuple(stacked))

    def _reads_alpha(self, entry: ModalityEntry) -> bool:
        """Whether some modality takes the second of two or the fourth of four bands of its file."""
        sharing = (other for other in self.file.modalities.values() if other.path == entry.path)
        return max((band for other in sharing for band in other.bands or ()), default=0) in (1, 3)

    def _camera(self, entry: ModalityEntry) -> Camera:
        references = [str(path) for path in (entry.white, entry.dark) if path]
        is_frame = entry is self.file.modalities[self.frame]
        if is_frame and entry.scale not in (None, 1):
            raise FusionError(
                f"{self.name}: {self.frame} is the frame, so its `scale`, in pixels per frame "
                "pixel, is 1. To scale its values, use `divide_by`."
            )
        usual = self.file.registered or entry.target
        return Camera(
            registered=usual if entry.registered is None else entry.registered,
            scale=1 if entry.target else entry.scale,
            rig=self._rig(self.file.rig if entry.rig is None else entry.rig),
            aligner=entry.aligner or self.file.aligner,
            is_shared=not any(ID in path for path in entry.path) and not is_frame,
            is_target=entry.target,
            shares_references=bool(references) and not any(ID in path for path in references),
        )

    def _rig(self, given: object) -> np.ndarray | bool:
        if given is None or str(given).lower() in ("false", "no", "off"):
            return False
        if str(given).lower() in ("true", "yes", "on"):
            return True
        try:
            return self._matrix(given).homography
        except FusionError as error:
            raise FusionError(f"{self.name}, rig: {error}") from None

    def _given(self, modality: str, entry: AlignmentEntry) -> Alignment:
        if self._modality(modality, "alignments") == self.frame:
            raise FusionError(
                f"{modality} is the frame. Give the other modality's alignment to it."
            )
        if entry.points and entry.frame_points:
            return from_points(entry.points, entry.frame_points)
        return self._matrix(entry.matrix)

    def _matrix(self, given: Any) -> Alignment:
        if isinstance(given, str):
            return read_alignment(self.finder.find(given, ""))
        return from_matrix(given)
