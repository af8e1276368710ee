"""Open every file of a dataset once, so that all its problems are known before the long work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fusion.io.boxes import Boxes
from fusion.io.labels import Mask, read_board_mask
from fusion.io.locations import Location
from fusion.io.parallel import in_parallel
from fusion.store.building.captures import CaptureFacts, look_at, stamps_of
from fusion.store.building.journal import Journal, digest
from fusion.store.building.masks import MaskFacts, label_facts, mask_facts
from fusion.store.dataset import Board, Dataset
from registry import FusionError


@dataclass(frozen=True)
class Surveyed:
    """What was found in one sample's files, and what is wrong with them."""

    board: Board
    captures: dict[str, CaptureFacts] = field(default_factory=dict)
    labels: dict[tuple[str, str], MaskFacts] = field(default_factory=dict)
    masks: dict[str, MaskFacts] = field(default_factory=dict)
    boxes: dict[str, Boxes] = field(default_factory=dict)
    """By the one modality that they are drawn on."""
    problems: list[str] = field(default_factory=list)

    def class_counts(self, classes: int) -> np.ndarray | None:
        """Boxes or else pixels of each class. None for an unlabelled board."""
        for boxes in self.boxes.values():
            return boxes.counts(classes)
        return next((np.array(facts.counts) for facts in self.labels.values()), None)


def survey(dataset: Dataset, journal: Journal) -> list[Surveyed]:
    """Look at every sample of a `dataset`, but for the files that the `journal` knows."""
    return in_parallel(partial(_survey_board, dataset, journal), dataset.boards, "Checking files")


def _survey_board(dataset: Dataset, journal: Journal, board: Board) -> Surveyed:
    found = Surveyed(board)

    def attempt(into: dict, key: object, look: Callable[[], object], advice: str = "") -> None:
        try:
            into[key] = look()
        except FusionError as error:
            is_absent = str(error).endswith("does not exist.")
            found.problems.append(f"Board {board.id}: {error}{advice * is_absent}")

    def board_mask(path: Location) -> MaskFacts:
        key, classes = digest("mask", stamps_of(path), len(dataset.classes)), len(dataset.classes)
        return journal.once(
            key, MaskFacts, lambda: mask_facts(Mask(read_board_mask(path)), classes)
        )

    for key, source in board.labels.items():
        advice = " If the board has no labels, list it under `unlabelled`."
        attempt(found.labels, key, partial(label_facts, source, dataset, journal), advice)
    for grid, path in board.masks.items():
        attempt(found.masks, grid, partial(board_mask, path))
    for name, capture in board.captures.items():
        drawn = next((f.shape for (_, grid), f in found.labels.items() if grid == name), None)
        attempt(found.captures, name, partial(look_at, capture, drawn, journal))
    if (drawing := board.boxes) and (facts := found.captures.get(drawing.grid)):
        attempt(found.boxes, drawing.grid, lambda: drawing.read().on(facts.shape))
    found.problems.extend(_misfits(found))
    return found


def _misfits(found: Surveyed) -> Iterator[str]:
    board = found.board
    drawn = [(board.labels[key], key[1], facts) for key, facts in found.labels.items()]
    drawn += [(board.masks[grid], grid, facts) for grid, facts in found.masks.items()]
    shapes = {name: facts.shape for name, facts in found.captures.items()}
    for path, grid, facts in drawn:
        if shapes.get(grid, facts.shape) == facts.shape:
            continue
        advice = "A mask has the size of the picture that it is drawn on."
        if fits := [name for name, shape in shapes.items() if shape == facts.shape]:
            advice = f"If it is drawn on {fits[0]}, write its pattern as `{fits[0]}: PATTERN`."
        elif facts.shape == shapes[grid][::-1]:
            advice = "Turn the mask to match the picture as a viewer shows it."
        yield (
            f"Board {board.id}: {path} is {facts.shape[0]} x {facts.shape[1]} (rows x columns), "
            f"but {grid} is {shapes[grid][0]} x {shapes[grid][1]}. {advice}"
        )
