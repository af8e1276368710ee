"""Controls for a fused model: is its gain only a second view, or only more parameters?"""

from dataclasses import replace

import numpy as np

from fusion.data.selection import Selection
from fusion.io.console import note
from fusion.recipe.loading import changed
from fusion.recipe.modalities import is_cube, restricted
from fusion.recipe.schema import Recipe
from fusion.store.reader import Store
from fusion.study.variants import Variant
from fusion.tasks.catalogue import task_for
from fusion.training.fitting import fit_to_store
from registry import FusionError

TRIAL_FACTORS = (1, 2, 4)


def with_controls(variants: list[Variant], store: Store) -> list[Variant]:
    """Add controls for the first variant with the most inputs, which is then compared with them.

    Args:
        variants: The study's own variants.
        store: The store that the study runs on.
    """
    fused = max(variants, key=lambda variant: len(variant.recipe.model.encoders))
    if len(fused.recipe.model.encoders) < 2:
        raise FusionError("The controls are for a fused variant, and this study has none.")

    model, _ = fit_to_store(fused.recipe, store)
    controls = []
    if (recipe := _in_true_colour(model, store)) is not None:
        controls.append(Variant(f"{fused.name}-true_colour", recipe))
    size = parameters_of(model, store)
    for name in fused.recipe.model.encoders:
        alone = restricted(model, [name])
        controls.append(Variant(f"{name}-large", _of_size(alone, size, store)))

    for name in {control.name for control in controls} & {variant.name for variant in variants}:
        raise FusionError(f"A control is named {name!r}. Give your variant another name.")
    compared = replace(fused, against=fused.against + tuple(control.name for control in controls))
    return [compared if variant is fused else variant for variant in variants] + controls


def parameters_of(recipe: Recipe, store: Store) -> int:
    """How many parameters a recipe's network has.

    Args:
        recipe: The recipe.
        store: The store that the study runs on.
    """
    recipe, _ = fit_to_store(changed(recipe, {"model.pretrained": False}, "The control"), store)
    network = task_for(recipe, store).network(Selection(store, recipe.data).modalities)
    return sum(parameter.numel() for parameter in network.parameters())


def _in_true_colour(recipe: Recipe, store: Store) -> Recipe | None:
    cubes = [name for name in recipe.model.encoders if is_cube(store, name)]
    if not cubes or not all(store.modalities[name].wavelengths for name in cubes):
        note("Leaving out the true-colour control: it needs a cube with wavelengths.")
        return None
    # Stems that correct whole spectra mean nothing on three colours, so only the last step stays.
    chains = {
        f"model.encoders.{name}": ["true_colour", recipe.model.encoders[name][-1].model_dump()]
        for name in cubes
    }
    return changed(recipe, chains, "The control")


def _of_size(recipe: Recipe, parameters: int, store: Store) -> Recipe:
    """Widen the pyramid and decoder. The parameter count is a parabola in their width."""
    widths = recipe.model.widths
    if widths is None or recipe.model.network:
        raise FusionError("The size control scales model.widths, which this recipe does not use.")

    def widened(factor: float) -> Recipe:
        return changed(recipe, {"model.widths": [round(w * factor) for w in widths]}, "The control")

    counts = np.array([parameters_of(widened(factor), store) for factor in TRIAL_FACTORS])
    factor = np.roots(np.polyfit(TRIAL_FACTORS, counts - parameters, 2)).real.max()
    return widened(max(float(factor), 1))
