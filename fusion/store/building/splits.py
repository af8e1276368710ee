"""Check the splits that are given, and draw the parts that are not."""

from collections.abc import Iterator, Mapping

import numpy as np

from fusion.store.dataset import PARTS, Dataset, Split

SHARES = {"val": 0.15, "test": 0.2}
DRAWS = 500
EVEN_ENOUGH = 0.02
"""Draws whose class shares differ by less than this tie, so that the seed decides."""


def leaks(dataset: Dataset) -> Iterator[str]:
    groups = {board.id: board.group for board in dataset.boards}
    for name, split in dataset.split_sets.items():
        where = "" if name == "default" else f" of the split {name}"
        first: dict[str, tuple[str, str]] = {}
        places = [(part, board) for part in split for board in split[part]]
        for part, board in places:
            other_part, other = first.setdefault(groups[board], (part, board))
            if other_part != part and other == board:
                yield f"Board {board} is in both {other_part} and {part}{where}. Keep it in one."
            elif other_part != part:
                yield (
                    f"Boards {other} and {board} are both of the group {groups[board]}, but are in "
                    f"{other_part} and {part}{where}. Put a group in one part."
                )


def completed(
    split: Split, pixels: Mapping[str, np.ndarray], groups: Mapping[str, str], seed: int
) -> Split:
    """Take the absent parts out of train, which is every labelled board if it is absent too.

    `pixels` counts each labelled board's classes. Of many seeded draws of whole groups, the one
    is kept that leaves fewest classes out of a part, and then shares them most evenly.
    """
    pool = split.get("train", tuple(pixels))
    members: dict[str, list[str]] = {}
    for board in pool:
        members.setdefault(groups[board], []).append(board)

    sizes = {"train": len(members)}
    for part in (part for part in SHARES if part not in split):
        sizes[part] = max(1, round(SHARES[part] * len(members))) if sizes["train"] > 1 else 0
        sizes["train"] -= sizes[part]
    if sizes["train"] == len(members):
        return {part: pool if part == "train" else split.get(part, ()) for part in PARTS}

    counts = np.array([sum(pixels[board] for board in boards) for boards in members.values()])
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    places = np.repeat(np.arange(len(sizes)), list(sizes.values()))
    fair = np.array(list(sizes.values()))[:, None] / len(members)

    def unevenness(draw: np.ndarray) -> tuple[int, int, float]:
        got = np.eye(len(sizes))[draw].T @ shares
        return (got[0] == 0).sum(), (got == 0).sum(), np.abs(got - fair).mean() // EVEN_ENOUGH

    generator = np.random.default_rng(seed)
    best = min((generator.permutation(places) for _ in range(DRAWS)), key=unevenness)
    part_of = {group: list(sizes)[place] for group, place in zip(members, best, strict=True)}
    drawn = {part: tuple(b for b in pool if part_of[groups[b]] == part) for part in sizes}
    return {part: (split | drawn)[part] for part in PARTS}
