"""Which of one scene's labelled pixels train, validate and test. docs/scenes.md has the rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fusion.data.regions import (
    classes_of,
    ends_of_regions,
    fold_of,
    grown,
    is_scattered,
    only,
    regions_of,
    set_aside,
    with_every_class,
)
from fusion.recipe.schema import DataConfig, Folds
from fusion.store.reader import Store
from registry import UNLABELLED, FusionError

TEST_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Division:
    """`parts` has a mask for each split. They share no pixel, and each pixel has a label."""

    labels: np.ndarray
    parts: dict[str, np.ndarray]
    hidden: np.ndarray | None
    """The ground that training may not see. None if it sees the whole scene."""
    testable: np.ndarray
    """The pixels that are test pixels with any seed."""
    pool: np.ndarray
    """The pixels that are test pixels with any seed and fold."""

    @cached_property
    def regions(self) -> np.ndarray:
        """The testable pixels' regions, whose numbers mean the same with every seed and fold."""
        return regions_of(only(self.labels, self.pool)) * self.testable


_latest: dict[tuple[str, str], Division] = {}
"""A run asks for its split several times, and a large scene's takes seconds."""


def divide(store: Store, data: DataConfig) -> Division:
    """Split a scene's labelled pixels. The same arguments give the same split.

    Args:
        store: A store of one scene.
        data: A bound recipe's `data`.
    """
    key = store.fingerprint, data.model_dump_json(exclude={"scales", "bands"})
    division = _latest.get(key) or _divide(store, data)
    _latest.clear()
    _latest[key] = division
    return division


def _divide(store: Store, data: DataConfig) -> Division:
    labels, maps = _labels_of(store, data.labels)
    labelled, folds = labels != UNLABELLED, data.folds
    random = np.random.default_rng(
        [store.scene_layout.split_seed, data.draw if data.per_class else 0]
    )
    is_separate = not (maps or data.per_class)

    given_val = None
    if folds and folds.pool == "all":
        if data.per_class:
            raise FusionError(
                "data.per_class draws the test pixels, so folds cannot. "
                "Drop one of them, or fold the training pixels with data.folds.pool=training."
            )
        test, is_separate = _fold(labels, folds, False), True
        train = labelled & ~test
    elif data.per_class:
        train = _of_each_class(labels, random, most=data.per_class)
        test = labelled & ~train
    elif maps:
        train, test = (maps.get(part, np.zeros_like(labelled)) for part in ("train", "test"))
        given_val = maps.get("val")
    else:
        test = set_aside(labels, TEST_SHARE, random)
        test = with_every_class(labels, test, TEST_SHARE, data.margin)
        train = labelled & ~test

    hidden = grown(test, data.margin) if is_separate else None
    train = train if hidden is None else train & ~hidden
    scattered = not is_separate and (bool(data.per_class) or is_scattered(train))
    testable = labelled if data.per_class else test
    pool = labelled if is_separate else testable

    if folds and folds.pool == "training":
        train, given_val = train if given_val is None else train | given_val, None
        pool = labelled if data.per_class else train
        test = _fold(only(labels, train), folds, scattered)
        testable = pool if data.per_class else test
        hidden = None if hidden is None else hidden | grown(test, data.margin)
        train = train & ~(test if hidden is None else hidden)

    val = given_val
    if val is None:
        val = _validation(only(labels, train), data.validation, scattered, random)
    train = train & ~val
    if data.label_share < 1:
        train = _still_labelled(only(labels, train), data.label_share, data.draw)
    parts = {"train": train, "val": val, "test": test}
    return Division(labels, parts, hidden, testable, pool)


def _labels_of(store: Store, label_set: str | None) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The labels of every valid pixel, and the pixels of each published map."""
    (name,) = store.boards
    scene = store.scene(name, [])
    valid = scene.read(slice(0, scene.shape[0]), slice(0, scene.shape[1])).valid
    if store.scene_layout.maps:
        labels, maps = np.full(scene.shape, UNLABELLED, np.uint8), {}
        for part in store.scene_layout.maps:
            own = store.label_map(part)
            maps[part] = (own != UNLABELLED) & valid
            np.copyto(labels, own, where=maps[part])
    else:
        labels, maps = only(store.labels(name, label_set), valid), {}
    if not len(classes_of(labels)):
        raise FusionError(f"{store.path} has no labelled pixel that every camera saw.")
    return labels, maps


def _of_each_class(
    labels: np.ndarray, random: np.random.Generator, most: float = np.inf, share: float = 1 / 2
) -> np.ndarray:
    """Random pixels: `most` of each class, or its `share` if that is fewer."""
    taken = np.zeros(labels.shape, bool)
    for class_ in classes_of(labels):
        places = np.flatnonzero(labels == class_)
        count = int(min(most, share * len(places)))
        taken.flat[random.choice(places, count, replace=False)] = True
    return taken


def _still_labelled(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """That share of each class's pixels, and at least one. A larger share holds a smaller one."""
    random, kept = np.random.default_rng(seed), np.zeros(labels.shape, bool)
    for class_ in classes_of(labels):
        places = random.permutation(np.flatnonzero(labels == class_))
        kept.flat[places[: max(round(share * len(places)), 1)]] = True
    return kept


def _validation(
    labels: np.ndarray, share: float, scattered: bool, random: np.random.Generator
) -> np.ndarray:
    """A share of these training pixels. It takes no whole region, which few labels cannot spare."""
    if scattered or not len(classes_of(labels)):
        return _of_each_class(labels, random, share=share)
    return ends_of_regions(labels, share)


def _fold(labels: np.ndarray, folds: Folds, scattered: bool) -> np.ndarray:
    """The deal is the same for every variant."""
    if not scattered:
        return fold_of(labels, folds.count, folds.index)
    places = np.random.default_rng(0).permutation(np.flatnonzero(labels != UNLABELLED))
    by_class = places[labels.flat[places].argsort(kind="stable")]
    taken = np.zeros(labels.shape, bool)
    taken.flat[by_class[folds.index :: folds.count]] = True
    return taken
