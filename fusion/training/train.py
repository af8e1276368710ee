"""`fusion train`: a recipe and a store in, a scored run folder out."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fusion.io.console import note
from fusion.io.outputs import claimed
from fusion.recipe.fitting import report_choices
from fusion.recipe.loading import Overrides, load_recipe
from fusion.recipe.schema import Recipe
from fusion.runs.folder import same_run_in, start_run
from fusion.runs.record import Run, open_run
from fusion.store.reader import Store, open_store
from fusion.tracking.run_session import RunSession
from fusion.tracking.session import Tracking, tracking_for
from fusion.training.evaluate import evaluate
from fusion.training.plan import Plan, plan_run
from registry import load_plugin

if TYPE_CHECKING:
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers import Logger


def train(
    recipe: str | Path | Recipe,
    data: str | Path | Store,
    out: str | Path,
    overrides: Overrides = (),
    *,
    plugins: Sequence[str | Path] = (),
    overwrite: bool = False,
    wandb: str | None = None,
    wandb_checkpoints: bool = False,
    loggers: Sequence["Logger"] = (),
) -> Run:
    """Train a recipe and score it. Repeating the call resumes the run, or just returns it.

    Args:
        recipe: A built-in name, a YAML file, or a loaded recipe.
        data: The store.
        out: The run's folder.
        overrides: Changes to the recipe, as `["train.steps=500"]` or `{"train.steps": 500}`.
        plugins: Python files that register plug-ins.
        overwrite: Replace a different run that is in `out`.
        wandb: The Weights & Biases project to log to, as PROJECT or ENTITY/PROJECT.
        wandb_checkpoints: Upload the trained weights there too.
        loggers: Lightning loggers, which get the recipe and every curve while the run trains.
    """
    load_plugin(*plugins)
    store = open_store(data)
    folder = Path(out)
    tracking = tracking_for(wandb, folder, wandb_checkpoints)
    plan = plan_run(load_recipe(recipe, overrides), store)
    report_choices(plan.choices)
    run = carry_out_tracked(plan, folder, overwrite, tracking and tracking.of(folder.name), loggers)
    if tracking and run.record.outcome:
        tracking.say_how_to_sync()
    return run


def carry_out_tracked(
    plan: Plan,
    folder: Path,
    overwrite: bool,
    tracking: Tracking | None,
    loggers: Sequence["Logger"] = (),
    callbacks: Sequence["Callback"] = (),
) -> Run:
    """As `carry_out`, and logged to W&B if there is `tracking`."""
    if tracking is None:
        return carry_out(plan, folder, overwrite, loggers, callbacks)

    from fusion.tracking.live import Overlays, RunLogger

    with RunSession(tracking, plan.record, folder) as session:
        logger = RunLogger(session)
        watchers = [Overlays(logger, session), *callbacks]
        run = carry_out(plan, folder, overwrite, [logger, *loggers], watchers)
        if run.record.outcome:  # Of a distributed run's processes, only the first has it.
            session.finish(run, plan.store)
        return run


def carry_out(
    plan: Plan,
    folder: Path,
    overwrite: bool = False,
    loggers: Sequence["Logger"] = (),
    callbacks: Sequence["Callback"] = (),
) -> Run:
    """Bring `folder` to the finished, scored run of `plan`.

    Args:
        plan: What to train.
        folder: The run's folder.
        overwrite: Replace a different run that is there.
        loggers: Loggers beside the recipe's.
        callbacks: Callbacks that only watch or abort the run, since they are no part of its
            identity. The processes that `train.devices` starts do not get them.
    """
    if plan.recipe.train.devices * plan.recipe.train.nodes > 1 and _serve_as_follower(plan, folder):
        return Run(folder, plan.record)

    with claimed(folder):
        found = same_run_in(folder, plan.record, overwrite)
        if found and found.record.outcome:
            note(f"{folder} is already trained.")
        else:
            TRAINERS[plan.recipe.model.family](plan, folder, found is not None, loggers, callbacks)

        run = open_run(folder)
        for split in ("val", "test"):
            if plan.record.source.splits[split] and run.scores(split) is None:
                evaluate(run, plan.store, split)
        return run


def _train_network(
    plan: Plan,
    folder: Path,
    resuming: bool,
    loggers: Sequence["Logger"],
    callbacks: Sequence["Callback"],
) -> None:
    from torch import distributed

    from fusion.training.launch import external_rank, launch
    from fusion.training.loop import fit, set_up

    # Built first, so that a recipe that cannot run replaces nothing and leaves nothing behind.
    setup = set_up(plan)
    start_run(folder, plan.record, keep_checkpoint=resuming)
    hardware, source = setup.module.trained_model.hardware, plan.record.source
    samples = "one scene" if plan.store.is_scene else f"{len(source.splits['train'])} samples"
    note(
        f"Training on {samples} for {plan.recipe.train.steps} steps "
        f"({hardware.device.type}, {hardware.precision}), "
        f"with the labels drawn on {source.labels_drawn_on}."
    )
    if plan.recipe.train.devices > 1 and external_rank(plan) is None:
        launch(plan, folder, loggers)
        return
    fit(setup, folder, loggers, callbacks)
    if external_rank(plan) is not None:
        distributed.destroy_process_group()


def _fit_classical(plan: Plan, folder: Path, *_: object) -> None:
    """One call fits it, so there is nothing to resume or to watch."""
    from fusion.training.classical import fit_classical

    fit_classical(plan, folder)


TRAINERS: dict[str, Callable[..., None]] = {"network": _train_network, "classical": _fit_classical}


def _serve_as_follower(plan: Plan, folder: Path) -> bool:
    """Under srun or torchrun every process runs the command, and only the first owns the folder."""
    from fusion.training.launch import external_rank
    from fusion.training.loop import fit, set_up

    if not external_rank(plan):
        return False
    found = same_run_in(folder, plan.record, overwrite=True)
    if not (found and found.record.outcome):
        fit(set_up(plan), folder)
    return True
