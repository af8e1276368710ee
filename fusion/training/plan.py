"""Everything about a run that is settled before it starts, and the identity that follows."""

from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from fusion.data.selection import Selection
from fusion.recipe.facts import Choice
from fusion.recipe.fitting import LEAST_INTERVAL, VALIDATIONS
from fusion.recipe.loading import changed
from fusion.recipe.schema import Recipe
from fusion.runs.identity import code_fingerprints, file_fingerprints, identified, parents_of
from fusion.runs.leaks import refuse_leak, seen_by_bands
from fusion.runs.record import Record, Source
from fusion.store.reader import Store
from fusion.tasks.catalogue import task_for
from fusion.tasks.metrics import metric_settings
from fusion.training.fitting import automatic_steps, fit_to_store

STEP_LIMITS = (100, 6000)
RECORDED_VERSIONS = ("pcb-fusion", "torch", "lightning", "timm", "kornia", "numpy", "scikit-learn")


@dataclass(frozen=True)
class Plan:
    """It can be pickled, and so sent to a worker."""

    record: Record
    store: Store
    choices: tuple[Choice, ...] = ()
    """What the recipe's rules chose for this store."""

    @property
    def recipe(self) -> Recipe:
        return self.record.recipe

    def selection(self) -> Selection:
        return Selection(self.store, self.recipe.data)


def plan_run(recipe: Recipe, store: Store) -> Plan:
    """Check a recipe against a store, without building or training anything."""
    given = recipe.data
    recipe, choices = fit_to_store(recipe, store)
    selection = Selection(store, recipe.data)
    task = task_for(recipe, store)
    steps = recipe.train.steps or automatic_steps(
        float(np.clip(task.usual_steps(selection), *STEP_LIMITS)), recipe
    )
    every = recipe.train.validate_every or max(steps // VALIDATIONS, LEAST_INTERVAL)
    settings = {"train.steps": steps, "train.validate_every": every, **task.settings(selection)}
    recipe = changed(recipe, settings | metric_settings(task), "The recipe")

    named = parents_of(recipe)
    parents = [parent for runs in named.values() for parent in runs]
    seen = selection.fingerprints("train", "val") | seen_by_bands(given, selection)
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
            splits=selection.splits | ({} if task.is_tested else {"test": ()}),
        ),
        preparation=store.preparation,
        plugins=code_fingerprints(recipe),
        files=file_fingerprints(recipe),
        parents={key: [run.record.identity for run in runs] for key, runs in named.items()},
        seen=sorted(seen),
        inherited_steps=sum(p.outcome.steps + p.record.inherited_steps for p in parents),
        versions={package: version(package) for package in RECORDED_VERSIONS},
    )
    return Plan(identified(record), store, tuple(choices))
