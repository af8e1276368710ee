"""A study's runs: one for each variant, seed and fold, on equal budgets."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from fusion.recipe.loading import changed
from fusion.recipe.modalities import restricted
from fusion.recipe.schema import Recipe
from fusion.reporting.manifest import RUNS, Entry, failure_file, finished_run
from fusion.reporting.probes import read_probes
from fusion.store.reader import Store
from fusion.study.folders import RunFolders
from fusion.study.schema import Study
from fusion.study.variants import Variant, about
from fusion.training.plan import Plan, plan_run
from registry import FusionError, unknown

WARM_START_SHARE = 0.5
"""Of a warm-started variant's steps, the share that its single-modality runs divide."""

TuningKey = tuple[str, int | None, int | None]
Tuned = Mapping[TuningKey, Mapping[str, Any]]


@dataclass(frozen=True)
class Job:
    """`parents` are trained first, and `plan` then starts from their weights."""

    entry: Entry
    study_folder: Path
    plan: Plan
    parents: tuple[Plan, ...]
    probed: bool = False
    is_tested: bool = True

    @property
    def folder(self) -> Path:
        return self.study_folder / RUNS / self.entry.run

    @property
    def failure(self) -> Path:
        return failure_file(self.study_folder, self.entry)

    @property
    def log(self) -> Path:
        return self.failure.with_suffix(".log")

    @property
    def steps(self) -> int:
        return sum(map(_steps, (self.plan, *self.parents))) + self.plan.record.inherited_steps

    @property
    def is_pruned(self) -> bool:
        return False

    def callbacks(self) -> Sequence[Any]:
        """Lightning callbacks that watch the run, and may end it."""
        return ()

    @property
    def done(self) -> bool:
        run = finished_run(self.study_folder, self.entry)
        if run is None or (self.probed and read_probes(run) is None):
            return False
        try:
            run.check_weights()
        except FusionError:
            return False
        return True


def jobs_of(
    study: Study,
    variants: Sequence[Variant],
    store: Store,
    folder: Path,
    tuned: Tuned | None = None,
) -> list[Job]:
    """Seed by seed, so that a study that is cut short has whole comparisons.

    Args:
        study: Its seeds, folds and probes.
        variants: What it compares.
        store: The data.
        folder: The study's folder.
        tuned: The settings that the study's searches chose.
    """
    probed, folders, jobs = _probed(study, variants), RunFolders(folder / RUNS), []
    for fold, variant in budgeted_variants(study, variants, store):
        with about(variant.name):
            if settings := (tuned or {}).get(tuning_key(variant, fold)):
                variant = replace(variant, recipe=changed(variant.recipe, settings, "The search"))
            job = job_of(variant, fold, store, folder, folders)
        is_first = variant.recipe.seed == study.seeds[0] and not fold
        jobs.append(replace(job, probed=is_first and variant.name in probed))
    return jobs


def budgeted_variants(
    study: Study, variants: Sequence[Variant], store: Store
) -> Iterator[tuple[int | None, Variant]]:
    """Each fold, with each variant as it is trained there with each seed."""
    folds = list(range(study.folds)) if study.folds else [None]
    budgeted = {fold: _budgeted(study, variants, fold, store) for fold in folds}
    for seed, fold, variant in product(study.seeds, folds, variants):
        recipe = changed(budgeted[fold][variant.name], {"seed": seed}, "seeds")
        yield fold, replace(variant, recipe=recipe)


def job_of(
    variant: Variant, fold: int | None, store: Store, folder: Path, folders: RunFolders
) -> Job:
    """The run of a variant whose recipe has its seed and fold, in the study at `folder`."""
    plan, *parents = _plans(variant.recipe, variant.warm_start, store)
    seed = variant.recipe.seed
    label = re.sub(r"[^A-Za-z0-9_]+", "-", variant.name).strip("-")[:60] or "variant"
    place = f"seed{seed}" if fold is None else f"seed{seed}-fold{fold}"
    run = folders.name_for(f"{label}-{place}", plan.record, [one.record for one in parents])
    entry = Entry(variant=variant.name, seed=seed, fold=fold, run=run)
    return Job(entry, folder, plan, tuple(parents))


def tuning_key(variant: Variant, fold: int | None) -> TuningKey:
    """Seeds share a search, unless one seed's validation pixels are another's test pixels."""
    return variant.name, fold, variant.recipe.seed if variant.recipe.data.per_class else None


def distinct(jobs: Sequence[Job]) -> list[Job]:
    """Variants that come to the same recipe share their runs."""
    found: dict[str, Job] = {}
    for job in jobs:
        first = found.setdefault(job.entry.run, job)
        found[job.entry.run] = replace(first, probed=first.probed or job.probed)
    return list(found.values())


def _probed(study: Study, variants: Sequence[Variant]) -> set[str]:
    if isinstance(study.probes, bool):
        fullest = max(variants, key=lambda variant: len(variant.recipe.model.encoders))
        return {fullest.name} if study.probes else set()
    names = [variant.name for variant in variants]
    for name in set(study.probes) - set(names):
        raise unknown("variant to probe", name, names)
    return set(study.probes)


def _budgeted(
    study: Study, variants: Sequence[Variant], fold: int | None, store: Store
) -> dict[str, Recipe]:
    """Every variant on the same boards for as many steps, inherited ones included."""
    changes: dict[str, object] = {"data.paired": True} if study.matched else {}
    if fold is not None:
        changes |= {"data.folds.index": fold}

    recipes, plans = {}, {}
    for variant in variants:
        with about(variant.name):
            recipes[variant.name] = changed(variant.recipe, changes, "The study")
            plans[variant.name] = plan_run(recipes[variant.name], store)
            plans[variant.name].selection().boards("test")

    shared = [variant.name for variant in variants if not variant.own_steps]
    totals = {name: _steps(plan) + plan.record.inherited_steps for name, plan in plans.items()}
    first = min(shared, key=lambda name: plans[name].record.inherited_steps, default="")
    for name, plan in plans.items():
        steps = _steps(plan)
        if study.matched and name in shared:
            steps = totals[first] - plan.record.inherited_steps
        if steps < 1:
            raise FusionError(
                f"Variant {name!r} inherits {plan.record.inherited_steps} steps, which leaves it "
                f"none of the {totals[first]} that each variant gets. Raise train.steps."
            )
        recipes[name] = changed(recipes[name], {"train.steps": steps}, "The budget")
    return recipes


def _plans(recipe: Recipe, warm_start: bool, store: Store) -> list[Plan]:
    inputs, steps = list(recipe.model.encoders), recipe.train.steps or 0
    if not warm_start or len(inputs) == 1:
        return [plan_run(recipe, store)]
    each = int(steps * WARM_START_SHARE / len(inputs))
    if not each or recipe.train.nodes > 1:
        raise FusionError(f"warm_start needs one node and {2 * len(inputs)} steps or more.")
    stages = [(recipe, steps - each * len(inputs))]
    stages += [(restricted(recipe, [name]), each) for name in inputs]
    return [plan_run(changed(own, {"train.steps": n}, "The budget"), store) for own, n in stages]


def _steps(plan: Plan) -> int:
    return plan.recipe.train.steps or 0
