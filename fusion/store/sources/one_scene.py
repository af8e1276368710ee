"""A dataset of one large scene, whose paths have no `{id}`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from fusion.io.labels import Coding, LabelSource, read_labels
from fusion.store.dataset import Dataset
from fusion.store.manifest import SceneLayout
from fusion.store.sources.patterns import ID
from fusion.store.sources.schema import DatasetFile
from registry import UNLABELLED, FusionError

SCENE = "scene"
"""The id of the dataset's only sample."""


def is_one_scene(file: DatasetFile, name: str) -> bool:
    """Whether a description names single files, where others have patterns."""
    paths = [path for entry in file.modalities.values() for path in entry.path]
    paths += [*file.labels.values(), *file.label_maps.values()]
    of_many = file.ids or file.splits or file.split_sets or file.boxes
    is_one = not (of_many or any(ID in path for path in paths))
    if file.label_maps and (not is_one or file.labels or file.label_sets):
        raise FusionError(
            f"{name}: `label_maps` are the labels and the split of one scene. They take the place "
            f"of `labels`, `label_sets`, `boxes`, `ids` and `splits`, and no path holds {ID}."
        )
    return is_one


def as_one_sample(file: DatasetFile) -> DatasetFile:
    """The description of a dataset whose only sample is the scene, with a label set a map."""
    layout = _layout(file)
    maps = {layout.label_set(part): {"": path} for part, path in file.label_maps.items()}
    labels = maps.pop("default", file.labels)
    return file.model_copy(
        update={"ids": [SCENE], "labels": labels, "label_sets": maps or file.label_sets}
    )


def as_scene(dataset: Dataset, file: DatasetFile) -> Dataset:
    """The dataset that `as_one_sample` describes, with its maps no longer label sets to choose."""
    layout, (sample,) = _layout(file), dataset.boards
    paths = {
        part: sample.labels[key]
        for part in layout.maps
        if (key := (layout.label_set(part), dataset.frame)) in sample.labels
    }
    return replace(
        dataset,
        scene=layout,
        label_sets={"default": (dataset.frame,)} if layout.maps else dataset.label_sets,
        problems=(*dataset.problems, *_overlaps(paths, dataset.coding)),
    )


def _layout(file: DatasetFile) -> SceneLayout:
    maps = tuple(part for part in ("train", "val", "test") if part in file.label_maps)
    return SceneLayout(maps=maps, split_seed=file.split_seed)


def _overlaps(paths: Mapping[str, LabelSource], coding: Coding) -> Iterator[str]:
    try:
        masks = {part: read_labels(path, coding) != UNLABELLED for part, path in paths.items()}
    except FusionError:
        return  # The check of every file reports it.
    for first, second in combinations(masks, 2):
        if masks[first].shape != masks[second].shape:
            continue
        if shared := np.count_nonzero(masks[first] & masks[second]):
            yield (
                f"{shared:,} pixels are labelled in both {paths[first]} ({first}) and "
                f"{paths[second]} ({second}). Keep each pixel in one map. If a value such as 0 "
                "means unlabelled, list it under `ignore` and not under `classes`."
            )
