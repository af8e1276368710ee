"""What a network is given and what it does with it: a training batch, and its gates."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch

from fusion.data.selection import Selection
from fusion.data.tensors import as_tensor, real_values
from fusion.data.view import nearest
from fusion.model.network import Network
from fusion.reporting.pictures import Panel, as_jpeg, in_colour, labels_pixels
from fusion.runs.record import Run
from fusion.training.parts import augmentations_of
from fusion.training.plan import Plan
from registry import UNLABELLED, collect_maps

CROPS = 8
CROP_SIDE = 128
GAP = 4
WINDOW = 256
"""Gates are shown on at most this many rows and columns of a sample."""
MAP_SIDE = 256
MAX_MAPS = 24


def batch_panels(run: Run, selection: Selection, cell: int) -> Iterator[Panel]:
    """The first crops of the run's first batch after augmentation, as one row for each modality.

    Args:
        run: A run of a network.
        selection: Its data.
        cell: The side, in pixels, of what one output of its network stands for.
    """
    task = run.record.task
    geometry, augment = augmentations_of(Plan(run.record, selection.store))
    with torch.no_grad(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(run.recipe.seed)
        batch = augment(task.crops(selection, geometry, cell)[0].real())

    for name, values in batch.inputs.items():
        crops = values[:CROPS].float().movedim(1, 3).numpy()
        # As one picture, so that the crops share their tones and a change of brightness shows.
        joined = np.vstack([*crops])
        if selection.store.modalities[name].channels == 3 and joined.max() <= 1:
            joined = (255 * joined.clip(0)).astype(np.uint8)
        picture = in_colour(
            joined, run.record.modalities[name].wavelengths, np.abs(joined).max(2) > 0
        )
        yield Panel(name, as_jpeg(_in_a_row(np.split(picture, len(crops)))))

    if labels_pixels(task) and not batch.labels.is_floating_point():
        labels = batch.labels[:CROPS].numpy().astype(np.uint8)
        blank = np.full((*_crop_size(labels[0]), 3), 200, np.uint8)
        drawn = [task.drawing.painted(blank, own, own, own.shape) for own in labels]
        yield Panel("labels", as_jpeg(_in_a_row(drawn)))


def gate_panels(network: Network, selection: Selection, sample: str) -> list[Panel]:
    """Every map that the network's modules pass to `show_map`, after the inputs that gave them.

    Args:
        network: A trained network on the CPU.
        selection: Its run's data.
        sample: The sample to run it on. Of a large one, the window with the most labels is taken.
    """
    view = selection.view(sample)
    is_labelled = selection.valid(sample)
    if selection.store.is_scene:
        is_labelled = selection.labels(sample) != UNLABELLED
    rows, columns = _window(nearest(is_labelled, view.shape))
    window = view.read(rows, columns)
    inputs = {
        name: real_values(as_tensor(np.array(values)), view.gains[name]).float()
        for name, values in window.values.items()
    }
    with torch.no_grad(), collect_maps() as maps:
        network(inputs)
    if not maps:
        return []

    shape = window.valid.shape
    size = [max(round(side * MAP_SIDE / max(shape)), 1) for side in shape]
    panels = []
    for name, values in window.values.items():
        valid = nearest(window.valid, values.shape[:2])
        picture = in_colour(values, network.modalities[name].wavelengths, valid)
        panels.append(Panel(name, as_jpeg(nearest(picture, (size[0], size[1])))))

    padded = [side + -side % network.stride for side in shape]
    for title, shown in maps:
        stride, groups = padded[0] / shown.shape[2], shown.shape[1]
        names = [f"group {number}" for number in range(1, groups + 1)]
        names = list(network.modalities) if groups == len(network.modalities) > 1 else names
        for name, map_ in zip(names, shown[0].numpy(), strict=True):
            map_ = nearest(map_, (padded[0], padded[1]))[: shape[0], : shape[1]]
            caption = f"{title}{f', {name}' if groups > 1 else ''}, stride {stride:g}"
            caption += f": {map_.min():.2f} to {map_.max():.2f}"
            panels.append(Panel(caption, as_jpeg(_heat(nearest(map_, (size[0], size[1]))))))
    return panels[: len(inputs) + MAX_MAPS]


def _window(wanted: np.ndarray) -> tuple[slice, slice]:
    """The rows, and then the columns, that hold the most of what is wanted."""
    spans = []
    for axis in (1, 0):
        sums = np.convolve(wanted.sum(axis), np.ones(min(WINDOW, wanted.shape[1 - axis])), "valid")
        start = int(np.median(np.flatnonzero(sums == sums.max())))
        spans.append(slice(start, min(start + WINDOW, wanted.shape[1 - axis])))
        wanted = wanted[spans[0]] if axis else wanted
    return spans[0], spans[1]


def _heat(values: np.ndarray) -> np.ndarray:
    levels = cv2.normalize(values, values.copy(), 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)


def _crop_size(crop: np.ndarray) -> tuple[int, int]:
    rows, columns = (max(side * CROP_SIDE // max(crop.shape[:2]), 1) for side in crop.shape[:2])
    return rows, columns


def _in_a_row(crops: list[np.ndarray]) -> np.ndarray:
    gap = ((0, 0), (0, GAP), (0, 0))
    spaced = [np.pad(nearest(crop, _crop_size(crop)), gap, constant_values=255) for crop in crops]
    return np.hstack(spaced)[:, :-GAP]
