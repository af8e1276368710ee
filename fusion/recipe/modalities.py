"""What a recipe's modality names mean in a store, whose cameras may have any names."""

from collections.abc import Iterator, Sequence
from typing import Any

from fusion.io.console import note
from fusion.recipe.loading import BY_MODALITY, Settings, changed, is_option, modality_in
from fusion.recipe.schema import SAME_AS, Fit, ModelConfig, Recipe
from fusion.store.reader import Store
from registry import FusionError, unknown
from registry.contract import PICTURE_CHANNELS

USUAL_NAMES = ("rgb", "hsi")


def is_cube(store: Store, name: str) -> bool:
    """Whether a modality holds spectra, and not one picture or a stack of them."""
    modality = store.modalities[name]
    return modality.channels > PICTURE_CHANNELS and not modality.is_picture


def meant_by(name: str, store: Store) -> list[str]:
    """A store's own name means itself. Otherwise `rgb` is every picture and `hsi` every cube."""
    if name in store.modalities or name not in USUAL_NAMES:
        return [name]
    return [other for other in store.modalities if _usual_name(other, store) == name]


def renamed(settings: Settings, store: Store) -> Settings:
    """The same changes, under the store's own names."""
    return {own: value for key, value in settings.items() for own in _own_keys(key, store)}


def with_store_names(recipe: Recipe, store: Store, every: bool = False) -> Recipe:
    """The recipe in terms of the store's own modalities.

    With `every`, or under the rule `inputs`, a modality that the recipe does not name is treated
    as `rgb` or `hsi` is. Otherwise each of those two must stand for exactly one modality.
    """
    config = recipe.model_dump(mode="json")
    if recipe.model.network and not recipe.model.encoders:
        config["model"]["encoders"] = dict.fromkeys(store.modalities, "identity")
    named = list(config["model"]["encoders"])
    every = every or "inputs" in recipe.fit.rules
    models = _every_modality(named, store) if every else _one_each(named, store)

    for section, key in (path.split(".") for path in BY_MODALITY):
        own = config[section][key]
        for name in own.keys() - store.modalities.keys() - {*USUAL_NAMES}:
            if key == "encoders":
                raise _not_in_store(name, store)
            raise unknown(f"modality for {section}.{key}", name, store.modalities)
        config[section][key] = {name: own.get(name, own.get(models[name])) for name in models}
    config["train"]["freeze"] = [
        own for name in recipe.train.freeze for own in meant_by(name, store) or [name]
    ]
    for name, model in reversed(models.items()):
        if model == recipe.data.grid and model not in store.modalities:
            config["data"]["grid"] = name
    if not recipe.fit.rules:
        return Recipe.model_validate(config)

    if {"inputs", "encoders"} <= {*recipe.fit.rules}:
        # Their model is gone, as after `rgb=null` beside a thermal camera. The rule gives another.
        for name in store.modalities:
            config["model"]["encoders"].setdefault(name, "identity")
    rules = [rule for rule in recipe.fit.rules if rule != "inputs"]
    settings = dict(_own_settings(recipe.fit, list(config["model"]["encoders"]), store))
    config["fit"] = {"rules": rules, "settings": list(settings.items()) if rules else []}
    of_modalities = {key: value for key, value in settings.items() if modality_in(key)}
    result = Recipe.model_validate(config)
    return changed(result, of_modalities, "Overrides").model_copy(update={"fit": result.fit})


def restricted(recipe: Recipe, inputs: Sequence[str]) -> Recipe:
    """The same recipe with only these modalities."""
    encoders = recipe.model.encoders
    for name in set(inputs) - encoders.keys():
        raise unknown("input", name, encoders)
    written = recipe.model_dump(mode="json")["model"]["encoders"]

    changes: Settings = {f"model.encoders.{name}": None for name in encoders if name not in inputs}
    for name in inputs:
        first = encoders[name][0]
        if first.name == SAME_AS and (owner := first.options.get("modality")) not in inputs:
            changes[f"model.encoders.{name}"] = written.get(owner)
    dropped = encoders.keys() - set(inputs)
    changes["train.freeze"] = [name for name in recipe.train.freeze if name not in dropped]
    if len(inputs) == 1:
        # Neither acts on one modality, so a change to them should not train it again.
        changes["model.fusion"] = ModelConfig().fusion.model_dump()
        changes["train.modality_dropout"] = 0.0
    return changed(recipe, changes, "inputs")


def _usual_name(name: str, store: Store) -> str:
    return "hsi" if is_cube(store, name) else "rgb"


def _own_keys(key: str, store: Store) -> list[str]:
    if (name := modality_in(key)) is None:
        return [key]
    parts = key.split(".")
    return [".".join([*parts[:2], own, *parts[3:]]) for own in meant_by(name, store)]


def _every_modality(named: Sequence[str], store: Store) -> dict[str, str]:
    """For each modality, the name in the recipe whose settings it takes."""
    models = {name: name for name in named if name in store.modalities or name not in USUAL_NAMES}
    for name in store.modalities:
        if _usual_name(name, store) in named:
            models.setdefault(name, _usual_name(name, store))
    # The order is the recipe's, since some heads treat the first or the last modality apart.
    return dict(sorted(models.items(), key=lambda pair: named.index(pair[1])))


def _one_each(named: Sequence[str], store: Store) -> dict[str, str]:
    models = {}
    for name in named:
        meant = [own for own in meant_by(name, store) if own in store.modalities]
        if meant != [name]:
            if len(meant) != 1 or meant[0] in named:
                raise _not_in_store(name, store)
            note(f"Using the modality {meant[0]!r} as {name}.")
        models[meant[0]] = name
    return models


def _own_settings(fit: Fit, inputs: list[str], store: Store) -> Iterator[tuple[str, Any]]:
    """The changes that outrank the rules, under the store's names."""
    for key, value in fit.settings:
        name = modality_in(key)
        if name and key.startswith("model.") and value is not None and not meant_by(name, store):
            raise _not_in_store(name, store)
        if name and name not in (*store.modalities, *USUAL_NAMES):
            raise unknown(f"modality for {key}", name, store.modalities)
        for own in _own_keys(key, store):
            if own == key or not is_option(key) or modality_in(own) in inputs:
                yield own, value
            if own == f"model.encoders.{modality_in(own)}" and value is None:
                inputs = [other for other in inputs if other != modality_in(own)]


def _not_in_store(name: str, store: Store) -> FusionError:
    return FusionError(
        f"The recipe encodes {name!r}, but the store holds {', '.join(store.modalities)}. "
        f"Choose another recipe, or drop that input with model.encoders.{name}=null and "
        "add yours with model.encoders.NAME=ENCODER."
    )
