"""Everything about a run that is settled before it starts, and the identity that follows."""

from dataclasses import dataclass
from importlib.metadata import version

from fusion.data.selection import Selection
from fusion.model.hardware import choose_hardware
from fusion.recipe.binding import bind
from fusion.recipe.loading import changed
from fusion.recipe.schema import Recipe
from fusion.runs.identity import code_fingerprints, file_fingerprints, identified, parents_of
from fusion.runs.leaks import refuse_leak
from fusion.runs.record import Record, Source
from fusion.store.reader import Store
from fusion.tasks.catalogue import task_for
from fusion.tasks.metrics import metric_settings
from fusion.tasks.task import Task

STEP_LIMITS = (100, 6000)
GPU_FACTOR = 4
VALIDATIONS = 8
RECORDED_VERSIONS = ("pcb-fusion", "torch", "lightning", "timm", "kornia", "numpy", "scikit-learn")


@dataclass(frozen=True)
class Plan:
    """It can be pickled, and so sent to a worker."""

    record: Record
    store: Store

    @property
    def recipe(self) -> Recipe:
        return self.record.recipe

    def selection(self) -> Selection:
        return Selection(self.store, self.recipe.data)


def plan_run(recipe: Recipe, store: Store) -> Plan:
    """Check a recipe against a store, without building or training anything."""
    recipe = bind(recipe, store)
    selection = Selection(store, recipe.data)
    task = task_for(recipe, store)
    steps = recipe.train.steps or automatic_steps(selection, task)
    every = recipe.train.validate_every or max(steps // VALIDATIONS, 25)
    settings = {"train.steps": steps, "train.validate_every": every, **task.settings(selection)}
    recipe = changed(recipe, settings | metric_settings(task), "The recipe")

    named = parents_of(recipe)
    parents = [parent for runs in named.values() for parent in runs]
    seen = selection.fingerprints("train", "val")
    for parent in parents:
        refuse_leak(parent, selection)
        seen.update(parent.record.seen)

    record = Record(
        identity="",
        recipe=recipe,
        classes=task.classes,
        modalities=selection.modalities,
        source=Source(
            path=str(store.path),
            fingerprint=store.fingerprint,
            simulated=store.simulated,
            frame=store.frame,
            labels_drawn_on=selection.labels_drawn_on,
            splits=selection.splits,
        ),
        preparation=store.preparation,
        plugins=code_fingerprints(recipe),
        files=file_fingerprints(recipe),
        parents={key: [run.record.identity for run in runs] for key, runs in named.items()},
        seen=sorted(seen),
        inherited_steps=sum(p.outcome.steps + p.record.inherited_steps for p in parents),
        versions={package: version(package) for package in RECORDED_VERSIONS},
    )
    return Plan(identified(record), store)


def automatic_steps(selection: Selection, task: Task) -> int:
    """The task's usual number within limits, times the effort, and four times that on a GPU."""
    low, high = STEP_LIMITS
    steps = max(min(max(task.usual_steps(selection), low), high) * task.recipe.train.effort, low)
    on_gpu = choose_hardware(task.recipe.train.accelerator).device.type == "cuda"
    return 50 * round(steps / 50) * (GPU_FACTOR if on_gpu else 1)
