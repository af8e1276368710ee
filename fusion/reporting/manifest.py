"""study.json: which runs make up a study. It is all that a report needs to find them."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, model_validator

from fusion.io.documents import read_versioned
from fusion.io.outputs import require_folder
from fusion.recipe.schema import Names, Section
from fusion.runs.record import Run, open_run
from registry import FusionError

FORMAT_VERSION = 2
MANIFEST = "study.json"
RUNS = "runs"
LOGS = "logs"
CACHE = "cache"
REPORT = "report.html"
RESULTS = "results.csv"
SUMMARY = "summary.json"
TABLES = "tables"
FIGURES = "figures"


class Published(Section):
    """One table of a paper: by variant and metric, a figure for each class."""

    title: str
    labels: str
    classes: Names
    rows: dict[str, dict[str, tuple[float, ...]]]

    @model_validator(mode="after")
    def _rows_fit(self) -> Self:
        if any(len(row) != len(self.classes) for own in self.rows.values() for row in own.values()):
            raise ValueError(f"each row needs {len(self.classes)} figures, one for each class.")
        return self


class Entry(BaseModel, frozen=True):
    """One run of a study."""

    variant: str
    seed: int
    fold: int | None
    run: str
    """The name of its folder, which ends in the run's identity."""

    @property
    def title(self) -> str:
        fold = "" if self.fold is None else f", fold {self.fold}"
        return f"{self.variant}, seed {self.seed}{fold}"


class Manifest(BaseModel):
    """The content of study.json."""

    format_version: int = FORMAT_VERSION
    name: str
    task: str
    classes: tuple[str, ...]
    store: str
    fingerprint: str
    simulated: bool
    groups: dict[str, str]
    """For each sample or region, the object or ground that it shows."""
    baselines: dict[str, tuple[str, ...]]
    """For each variant, those that it is compared with."""
    entries: list[Entry]
    published: tuple[Published, ...] = ()
    threads: int | None = None
    trials: int | None = None
    """How many settings were tried for each variant, if the study was tuned."""
    is_scene: bool = False
    references: bool = False
    """Whether single-modality baselines are checked against a per-pixel model."""

    @property
    def unit(self) -> str:
        """What a report calls the things that are scored apart."""
        return "regions" if self.is_scene else "boards" if self.simulated else "samples"


def read_manifest(folder: Path) -> Manifest:
    """Read a study's study.json.

    Args:
        folder: The study's folder.
    """
    path = folder / MANIFEST
    if not path.is_file():
        raise FusionError(
            f"{folder} is not a study: it has no {MANIFEST}. `fusion ablate` makes one."
        )
    remedy = "Repeat `fusion ablate` with --overwrite, which keeps the finished runs."
    return read_versioned(Manifest, path, FORMAT_VERSION, remedy)


def earlier_manifest(folder: Path, new: Manifest, overwrite: bool) -> Manifest | None:
    """An earlier form of this study, if the folder has one. Refuses to replace anything else.

    Args:
        folder: The study's folder.
        new: The study that is about to be run there.
        overwrite: Allow it to replace another study's report.
    """
    require_folder(folder)
    if not (folder / MANIFEST).exists():
        for name in (RUNS, LOGS, CACHE, REPORT, RESULTS, SUMMARY, TABLES, FIGURES):
            if (folder / name).exists():
                raise FusionError(f"{folder} holds {name}, but no study. Choose another --out.")
        return None
    try:
        old = read_manifest(folder)
    except FusionError:
        if overwrite:
            return None
        raise
    if (old.name, old.fingerprint) == (new.name, new.fingerprint):
        return old
    if not overwrite:
        what = f"the study {old.name!r}" if old.name != new.name else "this study on other data"
        raise FusionError(
            f"{folder} holds {what}. Choose another --out, or replace its report with "
            "--overwrite, which keeps its runs."
        )
    return None


def finished_run(folder: Path, entry: Entry) -> Run | None:
    """The entry's run, if it is trained and scored.

    Args:
        folder: The study's folder.
        entry: One of its runs.
    """
    try:
        run = open_run(folder / RUNS / entry.run)
    except FusionError:
        return None
    splits = [split for split in ("val", "test") if run.record.source.splits[split]]
    return run if run.record.outcome and all(map(run.scores, splits)) else None


def failure_file(folder: Path, entry: Entry) -> Path:
    """Where a run's failure is written down.

    Args:
        folder: The study's folder.
        entry: One of its runs.
    """
    return folder / LOGS / f"{entry.run}.failed"


def failure_of(folder: Path, entry: Entry) -> str | None:
    """Why the run failed. The file has the traceback too.

    Args:
        folder: The study's folder.
        entry: One of its runs.
    """
    path = failure_file(folder, entry)
    return path.read_text("utf-8").partition("\n\n")[0].strip() if path.exists() else None
