"""The classification map of one scene, beside its labels and its split, as papers show it."""

import io
import textwrap
from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fusion.data.division import divide
from fusion.data.view import View, nearest
from fusion.inference.restoring import restore
from fusion.reporting import plots
from fusion.runs.record import Run
from fusion.store.reader import Store
from fusion.tasks.drawing import MaskDrawing
from registry import UNLABELLED

MAP = "map.png"
SPLIT_COLOURS = {"train": "#cfd4dc", "val": "#7d8796", "test": "#1c2430"}
CLASS_COLOURS = [
    to_hex(colormaps[name](index))
    for name in ("tab20", "tab20b")
    for index in (*range(0, 20, 2), *range(1, 20, 2))
    if name != "tab20" or index not in (14, 15)  # Its greys, which the split has.
]
INCHES, DOTS = 10, 200
LONGEST_SIDE = INCHES * DOTS


def scene_map(runs: Mapping[str, Run], store: Store) -> bytes | None:
    """A PNG of each run's class for every pixel. None unless they segment one scene.

    Args:
        runs: Finished runs by title. The split that is shown is the first one's.
        store: The store that they were trained on.
    """
    first = next(iter(runs.values()), None)
    if not (first and store.is_scene and isinstance(first.record.task.drawing, MaskDrawing)):
        return None
    colours = dict(zip(first.record.classes, cycle(CLASS_COLOURS)))
    division = divide(store, first.recipe.data)
    split = np.full_like(division.labels, UNLABELLED)
    for number, part in enumerate(SPLIT_COLOURS):
        split[division.parts[part]] = number

    panels = {
        "split": _coloured(split, SPLIT_COLOURS),
        "labels": _coloured(division.labels, colours),
    }
    for title, run in runs.items():
        panels[_caption(title, run)] = _coloured(_predicted(run, store), colours)
    scores = first.scores("test")
    caveat = scores.caveat if scores else None
    with plots.styled():
        return _figure(panels, [*SPLIT_COLOURS.items(), *colours.items()], caveat)


def _predicted(run: Run, store: Store) -> np.ndarray:
    (name,), data = store.boards, run.recipe.data
    board = store.board_mask(name) if data.belt == "masked" else None
    return restore(run).labels(View(store.scene(name, list(data.scales)), data, board))


def _caption(title: str, run: Run) -> str:
    figures = scores.figures() if (scores := run.scores("test")) else {}
    names = {"accuracy": "OA", "average_accuracy": "AA", "kappa": "kappa"}
    known = [f"{names[key]} {figures[key]:.3f}" for key in names if figures.get(key) is not None]
    return f"{title}\n{', '.join(known)}"


def _coloured(labels: np.ndarray, colours: Mapping[str, str]) -> np.ndarray:
    """White where there is no label or no data."""
    table = np.full((UNLABELLED + 1, 3), 255, np.uint8)
    table[: len(colours)] = np.rint(255 * np.array([*map(to_rgb, colours.values())]))
    step = -(-max(labels.shape) // LONGEST_SIDE)
    return table[nearest(labels, (-(-labels.shape[0] // step), -(-labels.shape[1] // step)))]


def _figure(
    panels: Mapping[str, np.ndarray], key: list[tuple[str, str]], caveat: str | None
) -> bytes:
    height, width = next(iter(panels.values())).shape[:2]
    across = 1 if width > 2.5 * height else min(len(panels), 3 if 2 * width > height else 6)
    down = -(-len(panels) // across)
    panel_inches = min(INCHES / across * height / width, INCHES) + 0.5
    size = INCHES, down * panel_inches + 0.22 * -(-len(key) // 5) + 0.6
    figure = Figure(size, DOTS, layout="constrained")
    for place, (title, picture) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, across, place, xticks=[], yticks=[])
        axes.imshow(picture, interpolation="nearest")
        axes.set_title(title, fontsize=10)
        axes.spines[:].set_visible(True)
    note = caveat and textwrap.fill(caveat, 140)
    patches, names = [Patch(color=colour) for _, colour in key], [name[:24] for name, _ in key]
    figure.legend(
        patches,
        names,
        loc="outside lower center",
        ncols=5,
        fontsize=9,
        title=note,
        title_fontsize=8,
    )
    content = io.BytesIO()
    figure.savefig(content, format="png", metadata={"Software": None})
    return content.getvalue()
