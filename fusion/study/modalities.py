"""Fit a recipe, and changes to it, to whichever modalities a store has."""

from collections.abc import Sequence

from fusion.recipe.binding import SAME_AS
from fusion.recipe.loading import changed
from fusion.recipe.schema import ModelConfig, Recipe
from fusion.store.reader import Store
from fusion.study.loading import Settings
from registry import unknown
from registry.contract import PICTURE_CHANNELS

BY_MODALITY = ("model.encoders", "data.scales", "data.bands")
USUAL_NAMES = ("rgb", "hsi")


def is_cube(store: Store, name: str) -> bool:
    return store.modalities[name].channels > PICTURE_CHANNELS


def meant_by(name: str, store: Store) -> list[str]:
    """A store's own name means itself. Otherwise `rgb` is every picture and `hsi` every cube."""
    if name in store.modalities or name not in USUAL_NAMES:
        return [name]
    return [other for other in store.modalities if is_cube(store, other) == (name == "hsi")]


def fitted(recipe: Recipe, store: Store) -> Recipe:
    """Each modality that the recipe does not name is treated as `rgb` or `hsi` is."""
    config = recipe.model_dump(mode="json")
    named = config["model"]["encoders"]
    if recipe.model.network and not named:
        named |= dict.fromkeys(store.modalities, "identity")

    models = {name: name for name in named if name in store.modalities or name not in USUAL_NAMES}
    for name in store.modalities:
        if (usual := USUAL_NAMES[is_cube(store, name)]) in named:
            models.setdefault(name, usual)
    # The order is the recipe's, since some heads treat the first or the last modality apart.
    order = sorted(models, key=lambda name: list(named).index(models[name]))

    for section, key in (path.split(".") for path in BY_MODALITY):
        own = config[section][key]
        config[section][key] = own | dict.fromkeys(USUAL_NAMES)
        for name in order:
            config[section][key].pop(name, None)
            config[section][key][name] = own.get(name, own.get(models[name]))
    frozen = recipe.train.freeze
    config["train"]["freeze"] = [own for name in frozen for own in meant_by(name, store)]
    return Recipe.model_validate(config)


def modality_in(key: str) -> str | None:
    """The modality that a dotted key is about."""
    parts = key.split(".")
    return parts[2] if len(parts) > 2 and ".".join(parts[:2]) in BY_MODALITY else None


def renamed(settings: Settings, store: Store) -> Settings:
    """The same changes, under the store's own names."""
    result = {}
    for key, value in settings.items():
        if (name := modality_in(key)) is None:
            result[key] = value
            continue
        parts = key.split(".")
        for own in meant_by(name, store):
            result[".".join([*parts[:2], own, *parts[3:]])] = value
    return result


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
