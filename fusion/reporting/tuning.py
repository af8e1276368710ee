"""What a search found: tuning.json, its trials as a table, and its page."""

import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator
from pydantic import BaseModel, computed_field

from fusion.io.documents import read_versioned
from fusion.io.outputs import OutputFolder, require_folder, taken, write_text
from fusion.reporting import plots
from fusion.reporting.formats import FORMATS, Cell, Table, as_csv
from fusion.reporting.manifest import MANIFEST, REPORT
from fusion.reporting.templates import template
from fusion.runs.record import RECORD
from fusion.store.reader import Store
from registry import FusionError

FORMAT_VERSION = 1
RESULT = "tuning.json"
TRIALS = "trials.csv"
BEST = "best.yaml"
MOST_DRAWN = 12
"""A study with more searches than this gets their tables only."""


class TrialResult(BaseModel):
    number: int
    settings: dict[str, Any]
    """Its overrides. The first trial has none."""
    state: Literal["complete", "pruned", "failed"]
    score: float | None = None
    curve: dict[int, float] = {}
    """Validation scores by how far training had got, in per cent."""
    runs: list[str]
    """The names of its folders under `runs`."""
    error: str | None = None


class SearchResult(BaseModel):
    name: str
    metric: str
    higher_is_better: bool
    folds: int | None
    keys: list[str]
    logarithmic: list[str]
    trials: list[TrialResult]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def best(self) -> TrialResult | None:
        """Of trials that score alike, the earliest."""
        sign = 1 if self.higher_is_better else -1
        complete = [trial for trial in self.trials if trial.score is not None]
        return max(complete, key=lambda trial: sign * (trial.score or 0), default=None)

    @property
    def scored_on(self) -> str:
        return f"{self.folds} folds of the training samples" if self.folds else "validation"

    def count(self, state: str) -> int:
        """How many trials ended in this state."""
        return sum(trial.state == state for trial in self.trials)


class Tuning(BaseModel):
    """What tuning.json holds: the one search of `fusion tune`, or those of a study."""

    format_version: int = FORMAT_VERSION
    fingerprint: str
    simulated: bool
    searches: list[SearchResult]

    @property
    def best(self) -> TrialResult:
        """The best trial of the first search."""
        assert self.searches[0].best is not None
        return self.searches[0].best


def check_tuning_folder(folder: Path, names: Sequence[str], store: Store, overwrite: bool) -> None:
    """Refuse, before any training, a folder that holds another result."""
    require_folder(folder)
    if (folder / MANIFEST).exists() or (folder / RECORD).exists():
        raise FusionError(f"{folder} holds a study or a run. Choose another --out.")
    if overwrite:
        return
    if (folder / RESULT).exists():
        earlier = read_versioned(Tuning, folder / RESULT, FORMAT_VERSION, "Add --overwrite.")
        if (earlier.fingerprint, [one.name for one in earlier.searches]) != (
            store.fingerprint,
            names,
        ):
            raise taken(folder)
    elif (folder / REPORT).exists():
        raise taken(folder)
    OutputFolder(folder).make_way((RESULT, TRIALS, BEST, REPORT))


def write_tuning(
    folder: Path, tuning: Tuning, overwrite: bool, more: Mapping[str, str] = {}
) -> None:
    """Write tuning.json, trials.csv, report.html and the texts in `more`, together."""
    with plots.styled():
        drawn = [list(_plots(one)) for one in tuning.searches[:MOST_DRAWN]]
    page = template(Path(__file__).with_name("tuning.html")).render(
        tuning=tuning,
        plots=drawn,
        overview=_overview(tuning),
        tables=[_trials([one]) for one in tuning.searches],
        overrides=as_overrides,
        formats=FORMATS,
        version=version("pcb-fusion"),
    )
    files = {
        RESULT: tuning.model_dump_json(indent=1),
        TRIALS: as_csv(_trials(tuning.searches)),
        REPORT: page,
        **more,
    }
    with OutputFolder(folder, overwrite).replacing(*files, last=REPORT) as staged:
        for name, text in files.items():
            write_text(staged / name, text)


def as_overrides(settings: Mapping[str, Any]) -> str:
    """A trial's settings as they are typed."""
    words = [f"{key}={_text(value)}" for key, value in settings.items()]
    return " ".join(words) or "the recipe as it is"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _overview(tuning: Tuning) -> Table:
    rows: list[list[Cell]] = [
        [one.name, len(one.trials), one.trials[0].score, best.score, as_overrides(best.settings)]
        for one in tuning.searches
        if (best := one.best)
    ]
    header = ["variant", "trials", "untuned", "best", "settings"]
    return Table("tuned", f"Validation {tuning.searches[0].metric}", header, rows)


def _trials(searches: Sequence[SearchResult]) -> Table:
    keys = list(dict.fromkeys(key for one in searches for key in one.keys))
    rows: list[list[Cell]] = [
        [
            one.name,
            trial.number,
            trial.state,
            trial.score,
            *(_text(trial.settings[key]) if key in trial.settings else "" for key in keys),
        ]
        for one in searches
        for trial in one.trials
    ]
    return Table("trials", "Trials", ["recipe", "trial", "state", "score", *keys], rows)


def _plots(search: SearchResult) -> Iterator[plots.Plot]:
    complete = [trial for trial in search.trials if trial.score is not None]
    numbers, scores = [t.number for t in complete], np.array([t.score for t in complete], float)
    so_far = (np.maximum if search.higher_is_better else np.minimum).accumulate(scores)
    axes = _axes(search, "trial")
    axes.step(numbers, so_far, where="post", color=plots.ACCENT, alpha=0.4)
    axes.plot(numbers, scores, "o", color=plots.ACCENT)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    yield plots.as_plot(axes, "progress", "Each finished trial, and the best so far")

    axes = _axes(search, "per cent of training", shows_untuned=False)
    for trial in search.trials:
        is_best, is_pruned = trial is search.best, trial.state == "pruned"
        colour = plots.ACCENT if is_best else plots.COLOURS[1] if is_pruned else plots.FAINT
        style: Any = {"color": colour, "alpha": 1 if is_best else 0.5, "zorder": 2 + is_best}
        axes.plot(list(trial.curve), list(trial.curve.values()), ".-", **style)
    if any(trial.curve for trial in search.trials):
        yield plots.as_plot(axes, "curves", "Validation curves: the best blue, pruned ones orange")

    for key in search.keys:
        tried = [trial for trial in complete if key in trial.settings]
        values = [trial.settings[key] for trial in tried]
        are_numbers = all(type(value) in (int, float) for value in values)
        axes = _axes(search, key)
        places = values if are_numbers else [_text(value)[:24] for value in values]
        axes.plot(
            places, np.array([trial.score for trial in tried], float), "o", color=plots.ACCENT
        )
        if key in search.logarithmic and values:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=5))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
        yield plots.as_plot(axes, key, f"The score against {key}")


def _axes(search: SearchResult, across: str, shows_untuned: bool = True) -> Axes:
    axes = plots.new_axes(2.6)
    axes.set(xlabel=across, ylabel=search.metric)
    axes.grid(axis="y")
    if shows_untuned and search.trials[0].score is not None:
        axes.axhline(search.trials[0].score, color=plots.FAINT, linestyle="--", linewidth=0.9)
    return axes
