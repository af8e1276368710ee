"""A run folder: its record, its weights, and the network that they make. See docs/runs.md."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, create_model
from safetensors import SafetensorError, safe_open

from fusion.io.documents import read_versioned
from fusion.recipe.schema import Recipe
from fusion.store.preparation import Preparation
from fusion.tasks.catalogue import BUILT_IN, make_task
from fusion.tasks.scores import Scores
from fusion.tasks.task import Task
from registry import FusionError, Modality

FORMAT_VERSION = 2
RECORD = "run.json"
WEIGHTS = "weights.safetensors"
ESTIMATOR = "model.skops"
HISTORY = "history.csv"
METRICS = "metrics.json"
SCORES = "scores"


class Source(BaseModel):
    """The store that a run was trained on."""

    path: str
    fingerprint: str
    simulated: bool
    frame: str
    labels_drawn_on: str
    splits: dict[str, tuple[str, ...]]


class Outcome(BaseModel):
    """How training ended."""

    steps: int
    best_step: int
    seconds: float
    parameters: int
    signature: list[float]
    """The trained network's answer to a fixed input, which shows if a plug-in has changed."""
    chosen: dict[str, float] = {}
    """What the task chose on the validation boards, such as a threshold."""


class Record(BaseModel):
    """The content of run.json."""

    format_version: int = FORMAT_VERSION
    identity: str
    recipe: Recipe
    classes: tuple[str, ...]
    modalities: dict[str, Modality]
    source: Source
    preparation: Preparation
    plugins: dict[str, str]
    """By `kind/name`, the fingerprint of each plug-in's code."""
    files: dict[str, str] = {}
    """By `kind/name/entry`, the fingerprints of the files that plug-ins declare."""
    parents: dict[str, list[str]] = {}
    """By the key of the recipe that names them, the identities of the runs it learned from."""
    seen: list[str]
    """Fingerprints of every board that shaped the weights, here or in a run it started from."""
    inherited_steps: int
    versions: dict[str, str]
    members: list["Record"] = []
    """The runs that an ensemble joins."""
    imported: str | None = None
    """The fingerprint of weights that were trained elsewhere."""
    is_plain_module: bool = False
    """The network is the recipe's `model.network` alone, from real values to logits."""
    outcome: Outcome | None = None

    @property
    def task(self) -> Task:
        chosen = self.outcome.chosen if self.outcome else {}
        return make_task(self.recipe, self.classes, chosen)

    def without_split(self, split: str) -> "Record":
        """A copy for a run that is not to be scored on this split."""
        source = self.source.model_copy(update={"splits": self.source.splits | {split: ()}})
        return self.model_copy(update={"source": source})

    def without_data(self) -> "Record":
        """A copy that says neither where the store was nor which samples it held."""
        source = self.source.model_copy(update={"path": "", "splits": {}})
        return self.model_copy(update={"source": source, "seen": []})


class Evaluation(Scores):
    """The content of metrics.json: these fields, after those of the task's own scores."""

    format_version: int = 1
    run: str
    split: str
    store_fingerprint: str
    simulated: bool
    label_set: str | None
    labels_drawn_on: str
    is_scene: bool = False
    """Whether the store is one scene, so that `per_board` holds its regions."""
    caveat: str | None = None
    """What must be said beside these scores, such as that training crops overlap test pixels."""
    without: tuple[str, ...] = ()
    """The modalities that the model was not shown."""
    other_labels: dict[str, Any]
    """The same predictions against the labels drawn on each other modality's grid."""


@cache
def evaluation_of(task: str) -> type[Evaluation]:
    """The type of metrics.json for the task of this name."""
    scores: Any = BUILT_IN.get(task, Task).scores_type
    fields: Any = {"other_labels": (dict[str, scores], ...)}
    fields["per_board"] = (scores.model_fields["per_board"].annotation, ...)
    return create_model("Evaluation", __base__=(Evaluation, scores), **fields)


@dataclass(frozen=True)
class Run:
    """A run folder, as `train` and `open_run` return it.

    Args:
        folder: Where it lies.
        record: What its `run.json` holds.
    """

    folder: Path
    record: Record

    @property
    def recipe(self) -> Recipe:
        return self.record.recipe

    @property
    def outcome(self) -> Outcome:
        if self.record.outcome is None:
            raise FusionError(f"{self.folder} has not finished training. Repeat its command.")
        return self.record.outcome

    def scores(self, split: str = "test") -> Evaluation | None:
        """The scores on a split of the run's own store, if it has been scored there."""
        try:
            return evaluation_of(self.recipe.task).model_validate_json(
                (self.folder / SCORES / f"{split}.json").read_bytes()
            )
        except (FileNotFoundError, ValueError):
            return None

    def check_weights(self) -> None:
        """Reads only their header, which knows the file's length."""
        try:
            safe_open(self.folder / WEIGHTS, "numpy")
        except (SafetensorError, OSError) as error:
            raise FusionError(
                f"{self.folder / WEIGHTS} is missing or cut short ({error}). Copy the run again, "
                "or train it again with --overwrite."
            ) from None

    def history(self) -> list[dict[str, float]]:
        """A row for each validation."""
        with (self.folder / HISTORY).open(newline="") as file:
            return [{key: float(row[key]) for key in row} for row in csv.DictReader(file)]


def open_run(folder: str | Path | Run) -> Run:
    """Read a run's record. This loads no weights and runs no code.

    Args:
        folder: The run folder.
    """
    if isinstance(folder, Run):
        return folder
    path = Path(folder) / RECORD
    if not path.is_file():
        raise FusionError(f"{folder} is not a run: it has no {RECORD}. `fusion train` makes one.")
    return Run(Path(folder), read_versioned(Record, path, FORMAT_VERSION, "Copy the run again."))
