"""`fusion pretrain`: train a recipe's network without labels, for other runs to start from."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from fusion.recipe.loading import Overrides, changed, load_recipe
from fusion.recipe.schema import Recipe
from fusion.runs.record import Run
from fusion.store.reader import Store
from fusion.tasks.catalogue import unused_keys
from fusion.tasks.pretrain.task import Pretrain
from fusion.training.train import train
from registry import FusionError

ABOUT_LABELS = ("metrics", "monitor", "loss_weights", "modality_heads", "modality_dropout")
"""The keys of `train` that a recipe sets for its own task."""


def pretrain(
    recipe: str | Path | Recipe,
    data: str | Path | Store,
    out: str | Path,
    overrides: Overrides = (),
    *,
    with_test: bool = False,
    plugins: Sequence[str | Path] = (),
    overwrite: bool = False,
    wandb: str | None = None,
) -> Run:
    """Teach a recipe's network to predict hidden patches, bands and modalities.

    It learns from the training samples and from those that have no labels. Repeating the call
    resumes the run, or just returns it.

    Args:
        recipe: A built-in name, a YAML file, or a loaded recipe, of any task. Its model is used.
        data: The store, which needs no labels.
        out: The run's folder, which `train.fine_tune` and `train.warm_start` can then name.
        overrides: Changes to the recipe, as `["train.steps=500", "task_options.patches=0.6"]`.
        with_test: Learn from the test samples' pixels too. Later scores on them say so.
        plugins: Python files that register plug-ins.
        overwrite: Replace a different run that is in `out`.
        wandb: The Weights & Biases project to log to, as PROJECT or ENTITY/PROJECT.
    """
    recipe = load_recipe(recipe)
    if recipe.model.family != "network":
        raise FusionError("Only a network can be pretrained. Choose a recipe such as `fused`.")
    settings: dict[str, Any] = {
        "data.unlabelled": True,
        "data.with_test": with_test or recipe.data.with_test,
    }
    if recipe.task != "pretrain":
        keys = ["task_options", *unused_keys(Pretrain), *(f"train.{key}" for key in ABOUT_LABELS)]
        for key in keys:
            usual = attrgetter(key)(Recipe())
            if attrgetter(key)(recipe) != usual:
                settings[key] = to_jsonable_python(usual)
        settings["task"] = "pretrain"
    recipe = changed(recipe, settings, "Pretraining")
    return train(recipe, data, out, overrides, plugins=plugins, overwrite=overwrite, wandb=wandb)
