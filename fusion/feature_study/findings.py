"""What one window size shows, and the summary of all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from sklearn.metrics import r2_score

from fusion.feature_study.importance import Forest
from registry.feature import KINDS, Column

BEST_FEW = 5
DRAWS = 1000
ALL, FEW = "all", "best few"


class Skill(BaseModel):
    """How well a forest finds the components of held-out boards."""

    pixel_auc: float
    window_r2: float


class Gap(BaseModel):
    """The pixel AUC of `first` less that of `second`, and its 95% interval over boards."""

    first: str
    second: str
    difference: float
    interval: tuple[float, float] | None


class SizeSummary(BaseModel):
    size: int
    training_windows: int
    held_out_windows: int
    skill: dict[str, Skill]
    """Of a forest on all columns, on each kind alone, and on the best few."""
    mean_gini: dict[str, float]
    """By kind, the mean over its columns."""
    best_few: list[str]


class FeatureSummary(BaseModel):
    """The content of summary.json."""

    format_version: int = 1
    store: str
    simulated: bool
    classes: list[str]
    columns: int
    sizes: list[SizeSummary]
    best_size: int
    size_gaps: list[Gap]
    kind_gaps: list[Gap]
    """At the best size, each kind against the next."""
    kinds_by_gini: list[str]
    kinds_by_prediction: list[str]


@dataclass(frozen=True)
class Rows:
    """Windows' features, their coverage, and a number for the physical board of each."""

    table: np.ndarray
    coverage: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True)
class Finding:
    summary: SizeSummary
    gini: np.ndarray
    shuffled: np.ndarray
    """(held-out boards, columns) permutation importance."""
    few: np.ndarray
    few_forest: Forest
    draws: dict[str, np.ndarray]


def examine(size: int, columns: Sequence[Column], train: Rows, held: Rows, boards: int) -> Finding:
    forest = Forest(train.table, train.coverage)
    gini, predicted = forest.gini, {ALL: forest.predict(held.table)}
    donors = np.random.default_rng(0).permutation(held.table)
    shuffled = forest.shuffled_errors(held.table, donors, held.coverage, held.groups)

    kinds = {kind: np.flatnonzero([column.kind == kind for column in columns]) for kind in KINDS}
    kinds = {kind: own for kind, own in kinds.items() if len(own)}
    few = np.argsort(-gini, kind="stable")[:BEST_FEW]
    for name, own in (kinds | {FEW: few}).items():
        forest = Forest(train.table[:, own], train.coverage)
        predicted[name] = forest.predict(held.table[:, own])

    # The same draws of boards for every size and kind, so that differences are paired.
    counts = np.random.default_rng(0).multinomial(boards, np.full(boards, 1 / boards), DRAWS)
    counts = np.vstack([np.ones(boards), counts])
    draws = {name: pixel_auc(own, held, counts) for name, own in predicted.items()}
    summary = SizeSummary(
        size=size,
        training_windows=len(train.table),
        held_out_windows=len(held.table),
        skill={
            name: Skill(pixel_auc=draws[name][0], window_r2=r2_score(held.coverage, own))
            for name, own in predicted.items()
        },
        mean_gini={kind: gini[own].mean() for kind, own in kinds.items()},
        best_few=[columns[index].name for index in few],
    )
    return Finding(summary, gini, shuffled, few, forest, draws)


def pixel_auc(predicted: np.ndarray, rows: Rows, counts: np.ndarray) -> np.ndarray:
    """The chance that a component's pixel gets a higher prediction than a bare board's pixel.

    Every window size is judged on the same thing, pixels. There is one figure for each row of
    `counts`, which says how often each board counts.
    """
    ranks = np.unique(predicted, return_inverse=True)[1]
    on, off = np.zeros((2, counts.shape[1], ranks.max() + 1))
    np.add.at(on, (rows.groups, ranks), rows.coverage)
    np.add.at(off, (rows.groups, ranks), 1 - rows.coverage)
    wins = on @ (off.cumsum(1) - off / 2).T
    with np.errstate(invalid="ignore"):  # A draw without components is NaN.
        return np.vecdot(counts @ wins, counts) / (counts @ on.sum(1) * (counts @ off.sum(1)))


def gap(first: str, second: str, differences: np.ndarray, boards: int) -> Gap:
    """`differences` are on all boards, and then on each draw of them."""
    low, high = np.nanquantile(differences[1:], [0.025, 0.975])
    interval = (low, high) if boards >= 4 else None
    return Gap(first=first, second=second, difference=differences[0], interval=interval)
