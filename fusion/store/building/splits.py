"""Check the splits that are given, and draw the parts that are not."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from fusion.io.console import note
from fusion.store.dataset import PARTS, Dataset, Split, some
from fusion.store.manifest import Manifest

SHARES = {"val": 0.15, "test": 0.2}
DRAWS = 500
EVEN_ENOUGH = 0.02
"""Draws whose class shares differ by less than this tie, so that the seed decides."""


def leaks(dataset: Dataset) -> Iterator[str]:
    """A message for each sample or group of the `dataset` that is in two parts of a split."""
    groups = {board.id: board.group for board in dataset.boards}
    for name, split in dataset.split_sets.items():
        where = "" if name == "default" else f" of the split {name}"
        first: dict[str, tuple[str, str]] = {}
        places = [(part, sample) for part in split for sample in split[part]]
        for part, sample in places:
            other_part, other = first.setdefault(groups[sample], (part, sample))
            if other_part != part and other == sample:
                yield f"Board {sample} is in both {other_part} and {part}{where}. Keep it in one."
            elif other_part != part:
                yield (
                    f"{other} and {sample} are both of the group {groups[sample]}, but are in "
                    f"{other_part} and {part}{where}. Put a group in one part or, if their names "
                    "mislead, add --group-by none."
                )


def draws(dataset: Dataset) -> dict[str, str]:
    """For each split of the `dataset`, what decides whether an earlier draw still holds."""
    return {
        name: f"{' and '.join(part for part in SHARES if part not in split) or 'nothing'}, "
        f"seed {dataset.split_seed}"
        for name, split in dataset.split_sets.items()
    }


def split_sets(
    dataset: Dataset, counts: Mapping[str, np.ndarray], before: Manifest | None
) -> dict[str, Split]:
    """Every split with all its parts. A sample stays in the part that it was drawn for.

    Args:
        dataset: With the parts that are given.
        counts: How much of each class each labelled sample has.
        before: Of the store that is being brought up to date, if any.
    """
    groups = {board.id: board.group for board in dataset.boards}
    found = {}
    for name, draw in draws(dataset).items():
        earlier = {}
        if before and name in before.split_sets and (before.draws or {}).get(name, draw) == draw:
            earlier = {one: part for part, ids in before.split_sets[name].items() for one in ids}
        given = dataset.split_sets[name]
        found[name] = completed(given, counts, groups, dataset.split_seed, earlier)
        placed = ((one, part) for part, ids in found[name].items() for one in ids)
        moved = [one for one, part in placed if earlier.get(one, part) != part]
        if moved and not given:
            note(f"To keep groups whole and no part empty, {some(moved)} changed part.")
    return found


def completed(
    split: Split,
    counts: Mapping[str, np.ndarray],
    groups: Mapping[str, str],
    seed: int,
    earlier: Mapping[str, str],
) -> Split:
    """Take the absent parts out of train, which is every labelled sample if it is absent too.

    Of many seeded draws of whole groups, the one is kept that leaves fewest classes out of a part,
    and then shares them most evenly.

    Args:
        split: The parts that are given.
        counts: How much of each class each labelled sample has.
        groups: The group of each sample.
        seed: Of the draw.
        earlier: The part of each sample in an earlier draw. Only the others are drawn now.
    """
    pool = split.get("train", tuple(counts))
    members: dict[str, list[str]] = {}
    for sample in pool:
        members.setdefault(groups[sample], []).append(sample)

    sizes = {"train": len(members)}
    for part in (part for part in SHARES if part not in split):
        sizes[part] = max(1, round(SHARES[part] * len(members))) if sizes["train"] > 1 else 0
        sizes["train"] -= sizes[part]
    if sizes["train"] == len(members):
        return {part: pool if part == "train" else split.get(part, ()) for part in PARTS}

    kept = {}
    for group, samples in members.items():
        parts = {earlier[sample] for sample in samples if sample in earlier}
        if len(parts) == 1 and parts <= sizes.keys():
            kept[group] = parts.pop()
    totals = {group: sum(counts[one] for one in samples) for group, samples in members.items()}
    part_of = _drawn(totals, sizes, kept, seed)
    if any(sizes[part] and part not in part_of.values() for part in sizes):
        part_of = _drawn(totals, sizes, {}, seed)
    drawn = {part: tuple(one for one in pool if part_of[groups[one]] == part) for part in sizes}
    return {part: (split | drawn)[part] for part in PARTS}


def _drawn(
    totals: Mapping[str, object], sizes: Mapping[str, int], kept: Mapping[str, str], seed: int
) -> dict[str, str]:
    """The part of each group. Those that are not `kept` fill test first, and then validation."""
    parts, taken = list(sizes), Counter(kept.values())
    free = len(totals) - len(kept)
    room = dict.fromkeys(parts, 0)
    for part in reversed(parts):
        room[part] = free if part == "train" else int(np.clip(sizes[part] - taken[part], 0, free))
        free -= room[part]
    open_places = np.repeat(np.arange(len(parts)), list(room.values()))
    is_free = np.array([group not in kept for group in totals])
    places = np.array([parts.index(kept.get(group, "train")) for group in totals])

    counts = np.array(list(totals.values()))
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    fair = np.array(list(sizes.values()))[:, None] / len(totals)

    def unevenness(draw: np.ndarray) -> tuple[int, int, float]:
        places[is_free] = draw
        got = np.eye(len(parts))[places].T @ shares
        return (got[0] == 0).sum(), (got == 0).sum(), np.abs(got - fair).mean() // EVEN_ENOUGH

    generator = np.random.default_rng(seed)
    draws = (generator.permutation(open_places) for _ in range(DRAWS))
    places[is_free] = min(draws, key=unevenness)
    return {group: parts[place] for group, place in zip(totals, places, strict=True)}
