"""Bind a recipe to a store, so that the run's config says exactly what was used."""

from collections.abc import Iterator

from fusion.recipe.bands import as_numbers
from fusion.recipe.modalities import with_store_names
from fusion.recipe.schema import SAME_AS, Recipe, Spec
from fusion.store.reader import Store
from registry import FusionError, unknown
from registry.catalogue import (
    AUGMENTATIONS,
    CALLBACKS,
    DECODERS,
    ENCODERS,
    FEATURES,
    FUSIONS,
    LOSSES,
    METRICS,
    MODELS,
    OPTIMISERS,
    SCHEDULES,
    TASKS,
)
from registry.plugin import Plugin


def bind(recipe: Recipe, store: Store) -> Recipe:
    """Give every name its meaning in this store, and check every plug-in's options."""
    recipe = with_store_names(recipe, store)
    config = recipe.model_dump(mode="json")
    data, encoders = config["data"], config["model"]["encoders"]
    if recipe.model.network:
        encoders.update(dict.fromkeys(encoders, "identity"))
    if not encoders:
        raise FusionError("The recipe has no encoder. Add model.encoders, or `base: fused`.")
    for name in set(recipe.train.freeze) - encoders.keys():
        raise unknown("encoder for train.freeze", name, encoders)
    for key in ("bands", "scales"):
        data[key] = {name: value for name, value in data[key].items() if name in encoders}
    data["bands"] = {
        name: as_numbers(recipe.data.bands[name], store.modalities[name]) for name in data["bands"]
    }
    # No rule sets bands, and what the user wrote does not fit their new form.
    kept = [own for own in recipe.fit.settings if not own[0].startswith("data.bands")]
    config["fit"] = {"rules": recipe.fit.rules, "settings": kept}

    data["grid"] = _grid(data["grid"], list(encoders), store)
    if store.label_sets or data["labels"]:
        data["labels"] = _one_of(data["labels"], store.label_sets, "label set")
    data["split"] = _one_of(data["split"], store.split_sets, "split set")
    data["unlabelled"] |= bool(recipe.train.pseudo_labels)
    data["draw"] = recipe.seed if recipe.data.per_class or recipe.data.label_share < 1 else 0
    for name in encoders:
        stored = 1 if data["grid"] else store.modalities[name].scale
        data["scales"].setdefault(name, stored)
    if store.frame in encoders and _lacks_anchor(recipe):
        config["model"]["fusion"]["anchor"] = store.frame

    bound = Recipe.model_validate(config)
    # While rules are to come, an option may be meant for a plug-in that they will choose.
    for plugin, spec in () if bound.fit.rules else plugins_of(bound):
        plugin.checked(spec.options)
    return bound


def _lacks_anchor(recipe: Recipe) -> bool:
    """Whether the head moves modalities onto one of them, and has not been told which."""
    model = recipe.model
    if model.family == "classical" or model.network or len(model.encoders) < 2:
        return False
    is_unset = model.fusion.options.get("anchor") is None
    return is_unset and "anchor" in FUSIONS[model.fusion.name].options


def plugins_of(recipe: Recipe) -> Iterator[tuple[Plugin, Spec]]:
    """Every plug-in that training this recipe calls."""
    model = recipe.model
    yield from ((METRICS[spec.name], spec) for spec in recipe.train.metrics)
    if TASKS[recipe.task].code:
        yield TASKS[recipe.task], Spec(name=recipe.task, **recipe.task_options)
    if model.family == "classical":
        yield from ((FEATURES[s.name], s) for families in model.encoders.values() for s in families)
        return
    if model.network:
        yield MODELS[model.network.name], model.network
    else:
        specs = [spec for chain in model.encoders.values() for spec in chain]
        yield from ((ENCODERS[spec.name], spec) for spec in specs if spec.name != SAME_AS)
        yield DECODERS[model.decoder.name], model.decoder
        if len(model.encoders) > 1:
            yield FUSIONS[model.fusion.name], model.fusion
    yield from ((LOSSES[spec.name], spec) for spec in recipe.train.loss)
    yield from ((AUGMENTATIONS[spec.name], spec) for spec in recipe.train.augment)
    yield from ((CALLBACKS[spec.name], spec) for spec in recipe.train.callbacks)
    yield OPTIMISERS[recipe.train.optimiser.name], recipe.train.optimiser
    yield SCHEDULES[recipe.train.schedule.name], recipe.train.schedule


def _grid(grid: str | None, used: list[str], store: Store) -> str | None:
    if grid is None or _one_of(grid, tuple(store.modalities), "grid") == store.frame:
        return None
    if used != [grid]:
        raise FusionError(
            f"data.grid={grid} holds only that modality, but the recipe has {', '.join(used)}. "
            "Set data.grid=null to work on the frame."
        )
    return grid


def _one_of(name: str | None, known: tuple[str, ...], kind: str) -> str:
    if not known:
        raise FusionError(
            f"The store has no {kind}. Add labels to the dataset and prepare it again."
        )
    if name is not None and name not in known:
        raise unknown(kind, name, known)
    return name or known[0]
