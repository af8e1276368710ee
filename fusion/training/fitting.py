"""Settle what a recipe leaves open: by its rules, by the runs it starts from, by the device."""

from fusion.data.measuring import facts_of
from fusion.data.selection import Selection
from fusion.model.hardware import choose_hardware
from fusion.recipe.binding import bind
from fusion.recipe.facts import Choice
from fusion.recipe.fitting import fitted
from fusion.recipe.schema import Recipe
from fusion.runs.record import open_run
from fusion.store.reader import Store

FEWEST_STEPS = 100
GPU_FACTOR = 4


def fit_to_store(recipe: Recipe, store: Store) -> tuple[Recipe, list[Choice]]:
    """The recipe bound to the store with no rule left to apply, and what the rules chose."""
    recipe = bind(recipe, store)
    if not recipe.fit.rules:
        return recipe, []
    facts = facts_of(Selection(store, recipe.data), has_masks=recipe.task == "segment")
    result, choices = fitted(
        recipe, facts, lambda usual: automatic_steps(usual, recipe), _inherited(recipe)
    )
    return bind(result, store), choices


def automatic_steps(usual: float, recipe: Recipe) -> int:
    """A usual number of steps times the recipe's effort, and four times that on a GPU."""
    steps = max(usual * recipe.train.effort, FEWEST_STEPS)
    on_gpu = choose_hardware(recipe.train.accelerator).device.type == "cuda"
    return 50 * round(steps / 50) * (GPU_FACTOR if on_gpu else 1)


def _inherited(recipe: Recipe) -> list[Choice]:
    """Weights fit only the model that they came from, whatever the rules would choose here."""
    choices = []
    for folder in filter(None, (*recipe.train.warm_start, recipe.train.fine_tune)):
        parent = open_run(folder).recipe.model_dump(mode="json")
        model, settings = parent["model"], {}
        for name in recipe.model.encoders:
            if name in model["encoders"]:
                settings[f"model.encoders.{name}"] = model["encoders"][name]
                settings[f"data.scales.{name}"] = parent["data"]["scales"][name]
        if folder == recipe.train.fine_tune:
            settings |= {f"model.{key}": model[key] for key in ("fusion", "decoder", "widths")}
        choices.append(Choice(settings, f"it starts from {folder}"))
    return choices
