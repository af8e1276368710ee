"""`fusion tune`, and the same search for each variant of a study."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from fusion.io.console import note
from fusion.io.documents import validated
from fusion.io.outputs import claimed
from fusion.recipe.loading import Overrides, changed, load_recipe, parse_overrides
from fusion.recipe.schema import Recipe
from fusion.reporting.tuning import BEST, Tuning, check_tuning_folder, write_tuning
from fusion.store.reader import Store, open_store
from fusion.study.dispatch import Dispatcher
from fusion.study.jobs import Tuned, budgeted_variants, tuning_key
from fusion.study.loading import dotted
from fusion.study.schema import SlurmConfig, Study
from fusion.study.search_space import TuneConfig, usual_space
from fusion.study.slurm import check_slurm
from fusion.study.variants import Variant, about
from fusion.tracking.session import tracking_for
from fusion.training.plan import plan_run
from registry import FusionError, load_plugin, unknown

if TYPE_CHECKING:
    from fusion.study.search import Search

TUNING = "tuning"
"""The folder of a study that holds its searches."""


def tune(
    recipe: str | Path | Recipe,
    data: str | Path | Store,
    out: str | Path,
    overrides: Overrides = (),
    *,
    search: Overrides = (),
    trials: int = 20,
    batch: int = 4,
    folds: int | None = None,
    prune: bool = True,
    plugins: Sequence[str | Path] = (),
    jobs: int | None = None,
    slurm: bool = False,
    wandb: str | None = None,
    overwrite: bool = False,
) -> Tuning:
    """Search a recipe's settings without the test split, and write the best as OUT/best.yaml.

    Repeating the call resumes the search, and more `trials` extend it.

    Args:
        recipe: A built-in name, a YAML file, or a loaded recipe.
        data: The store.
        out: The search's folder.
        overrides: Changes to the recipe for every trial, and `slurm.*` settings.
        search: By dotted key, `{"low": 1e-4, "high": 1e-2, "log": True}` or a list of choices.
            By default the rate and weight decay, or a classical model's main options.
        trials: How many settings to try. The first is the recipe as it is.
        batch: How many trials are proposed together, and so can train at once.
        folds: Score each trial on this many folds of the training samples, not on validation.
        prune: Stop a trial that does worse than the median of the earlier ones.
        plugins: Python files that register plug-ins.
        jobs: How many runs go at once. It does not change the result.
        slurm: Submit each batch as a job array.
        wandb: The Weights & Biases project to log each trial to.
        overwrite: Replace the report of another search in `out`.
    """
    _require_optuna()
    from fusion.study.search import Search, run_searches

    if jobs is not None and jobs < 1:
        raise FusionError(f"--jobs is {jobs}. It must be 1 or more.")
    load_plugin(*plugins)
    store, folder = open_store(data), Path(out).absolute()
    options = {"trials": trials, "batch": batch, "prune": prune, "space": parse_overrides(search)}
    config = validated(TuneConfig, options, "The search")
    cluster, settings = _slurm_apart(parse_overrides(overrides))
    base = load_recipe(recipe, settings)
    if folds and base.data.folds:
        raise FusionError("The recipe is one fold already. Drop --folds, or set data.folds=null.")
    name = "recipe" if isinstance(recipe, Recipe) else Path(recipe).stem
    tracking = tracking_for(wandb, folder, False, f"tune-{folder.name}")
    if slurm:
        check_slurm(folder)

    space = config.space or usual_space(plan_run(base, store).recipe)
    own = Search(Variant(name, base), space, folds, store, folder)
    check_tuning_folder(folder, [name], store, overwrite)
    dispatcher = Dispatcher([own.first_job], jobs, cluster if slurm else None, tracking)
    with claimed(folder), dispatcher:
        run_searches([own], config, dispatcher)
        result = _tuning([own], store)
        best = plan_run(changed(base, result.best.settings, "The search"), store).recipe
        text = yaml.safe_dump(best.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        write_tuning(folder, result, overwrite, {BEST: text})
    if tracking:
        tracking.say_how_to_sync()
    return result


class StudySearches:
    """The same number of trials for every variant of a study, each scored on validation.

    Each fold has searches of its own, since another's validation samples are its test samples.

    Args:
        study: A study with `tune`.
        variants: Its variants.
        store: The data.
        folder: The study's folder.
    """

    def __init__(
        self, study: Study, variants: Sequence[Variant], store: Store, folder: Path
    ) -> None:
        _require_optuna()
        from fusion.study.search import Search

        assert study.tune is not None
        self._config, self._store, self._folder = study.tune, store, folder / TUNING
        names = [variant.name for variant in variants]
        for name in study.tune.variants.keys() - {*names, *study.variants}:
            raise unknown("variant to tune", name, names)

        self._searches: dict[tuple[str, int | None, int | None], Search] = {}
        for fold, variant in budgeted_variants(study, variants, store):
            if (key := tuning_key(variant, fold)) not in self._searches:
                places = zip(("fold", "seed"), key[1:], strict=True)
                words = [variant.name, *(f"{what} {n}" for what, n in places if n is not None)]
                with about(variant.name):
                    space = self._space(study, variant)
                    named = replace(variant, name=", ".join(words))
                    self._searches[key] = Search(named, space, None, store, self._folder)

        note(f"Tuning comes first: {len(self._searches)} searches of {study.tune.trials} trials.")

    def run(self, dispatcher: Dispatcher) -> Tuned:
        """Train the trials and write their report. Gives the best settings of each search."""
        from fusion.study.search import run_searches

        searches = list(self._searches.values())
        run_searches(searches, self._config, dispatcher)
        result = _tuning(searches, self._store)
        write_tuning(self._folder, result, overwrite=True)
        pairs = zip(self._searches, result.searches, strict=True)
        return {key: own.best.settings for key, own in pairs if own.best}

    def _space(self, study: Study, variant: Variant) -> dict[str, Any]:
        """What the study varies on purpose is not searched."""
        recipe = plan_run(variant.recipe, self._store).recipe
        shared = {} if recipe.model.classical else self._config.space
        named = [own for name, own in study.variants.items() if variant.name == name]
        varied = {*study.grid, *(key for own in named for key in dotted(own.model_extra or {}))}
        space = {k: v for k, v in (shared or usual_space(recipe)).items() if k not in varied}
        return space | self._config.variants.get(variant.name, {})


def _tuning(searches: Sequence["Search"], store: Store) -> Tuning:
    results = [search.result for search in searches]
    return Tuning(fingerprint=store.fingerprint, simulated=store.simulated, searches=results)


def _slurm_apart(overrides: dict[str, Any]) -> tuple[SlurmConfig, dict[str, Any]]:
    given = dict(overrides.get("slurm") or {})
    given |= {key[6:]: value for key, value in overrides.items() if key.startswith("slurm.")}
    others = {key: value for key, value in overrides.items() if key.partition(".")[0] != "slurm"}
    return validated(SlurmConfig, given, "The settings for Slurm"), others


def _require_optuna() -> None:
    if find_spec("optuna") is None:
        raise FusionError("Tuning needs Optuna. Install it with `pip install 'pcb-fusion[tune]'`.")
