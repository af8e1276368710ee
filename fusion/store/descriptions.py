"""What `fusion inspect` says of a cube, image, dataset or store, as data and as text."""

import math
from collections.abc import Sequence
from typing import Literal

from fusion.store.dataset import some
from fusion.store.preparation import Record
from registry import Georeference


class RasterDescription(Record):
    """`bands` and `wavelengths` are the file's. Statistics are of the valid, real values."""

    kind: Literal["cube", "image"]
    path: str
    lines: int
    samples: int
    bands: int
    wavelengths: tuple[float, ...] | None
    unused_bands: tuple[int, ...]
    dtype: str
    calibrated: bool
    divided_by: float
    min: float | None
    max: float | None
    mean: float | None
    invalid_share: float
    georeference: Georeference | None = None

    def text(self) -> str:
        """As the command prints it."""
        treated = "" if self.divided_by == 1 else f", divided by {self.divided_by:g}"
        if self.calibrated:
            treated = ", calibrated with references"
        values = "none is valid"
        if self.mean is not None:
            values = f"{self.min:.6g} to {self.max:.6g}, mean {self.mean:.6g}"
        rows = [
            ("size", f"{self.lines} lines x {self.samples} samples x {self.bands} bands"),
            ("wavelengths", _span(self.wavelengths)),
            ("type", self.dtype + treated),
            ("values", values),
            ("invalid", f"{self.invalid_share:.2%} of values"),
            ("unused bands", some(self.unused_bands) or "none"),
        ]
        if self.georeference:
            rows.append(("on the map", _place(self.georeference)))
        return "\n".join([f"{self.path}: {self.kind}", *(f"  {k:<14}{v}" for k, v in rows)])


class ModalityDescription(Record):
    """One modality, as a store keeps it."""

    channels: int
    wavelengths: tuple[float, ...] | None
    dtype: str
    scale: int | None
    """None until the dataset has been aligned."""


class ClassDescription(Record):
    """How much there is of one class, and where."""

    pixels: int
    share: float
    share_of_components: float | None
    """Among the pixels of all classes but the first, which is taken for the background."""
    boards: dict[str, int]
    """How many boards show the class: in all, and in each part of the default split."""
    mean_spectrum: tuple[float, ...] | None
    """Computed only for a plot."""


class BoardDescription(Record):
    """One sample: its sizes, its labelled pixels and the scores of its alignments."""

    group: str
    shapes: dict[str, tuple[int, int]]
    class_pixels: dict[str, int] | None
    aligned: bool | None
    scores: dict[str, float]


class DatasetDescription(Record):
    """Class statistics are of the default label set."""

    kind: Literal["dataset", "store"]
    path: str
    fingerprint: str | None
    simulated: bool
    frame: str
    modalities: dict[str, ModalityDescription]
    label_sets: dict[str, tuple[str, ...]]
    splits: dict[str, dict[str, tuple[str, ...]]]
    classes: dict[str, ClassDescription]
    boards: dict[str, BoardDescription]
    warnings: tuple[str, ...]
    scene: dict[str, tuple[int, ...]] | None = None
    """For one scene, the pixels of each class in each of its label maps, or in its `labels`."""

    def text(self) -> str:
        """As the command prints it."""
        holds = f"{len(self.boards)} boards" if self.scene is None else "one scene"
        simulated = " (simulated)" * self.simulated
        lines = [f"{self.path}: {self.kind} of {holds}{simulated}", ""]
        lines += _table(
            ["modality", "channels", "wavelengths", "kept as", "scale"],
            [
                [
                    name + " (frame)" * (name == self.frame),
                    m.channels,
                    _span(m.wavelengths),
                    m.dtype,
                    m.scale or "-",
                ]
                for name, m in self.modalities.items()
            ],
        )
        if self.scene:
            rows = list(zip(self.classes, *self.scene.values(), strict=True))
            lines += _table(["pixels", *self.scene], rows)
        elif self.label_sets:
            lines += self._label_tables()
        if failed := [name for name, board in self.boards.items() if board.aligned is False]:
            lines.append(f"Not aligned: {some(failed)}.")
        return "\n".join([*lines, *self.warnings]).rstrip()

    def _label_tables(self) -> list[str]:
        splits = [[name, *map(len, parts.values())] for name, parts in self.splits.items()]
        label_sets = [[name, ", ".join(grids)] for name, grids in self.label_sets.items()]
        classes = [
            [name, _percent(c.share), _percent(c.share_of_components), *c.boards.values()]
            for name, c in self.classes.items()
        ]
        boards = [
            [name, *(board.class_pixels.values() if board.class_pixels else "-" * len(classes))]
            for name, board in self.boards.items()
        ]
        return [
            *_table(["split", "train", "val", "test"], splits),
            *_table(["label set", "drawn on"], label_sets),
            *_table(
                ["class", "of pixels", "of components", "boards", "train", "val", "test"], classes
            ),
            *_table(["pixels on board", *self.classes], boards[:100]),
            *([f"--json lists all {len(boards)} boards."] if len(boards) > 100 else []),
        ]


def _span(wavelengths: tuple[float, ...] | None) -> str:
    return f"{min(wavelengths):g} to {max(wavelengths):g} nm" if wavelengths else "none"


def _place(georeference: Georeference) -> str:
    across, _, x, down, _, y = georeference.transform
    system = (
        (georeference.crs or "no stated system").partition(",")[0].rpartition("[")[2].strip('"')
    )
    return f"corner ({x:.10g}, {y:.10g}), pixels of {math.hypot(across, down):.6g}, in {system}"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in (titles, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        *("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells),
        "",
    ]
