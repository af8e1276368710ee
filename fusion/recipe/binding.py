"""Fit a recipe to a store, so that the run's config says exactly what was used."""

from collections.abc import Iterator
from typing import Any

from fusion.io.console import note
from fusion.recipe.schema import Recipe, Spec
from fusion.store.reader import Store
from registry import FusionError, unknown
from registry.catalogue import AUGMENTATIONS, DECODERS, ENCODERS, FEATURES, FUSIONS, LOSSES, MODELS
from registry.contract import PICTURE_CHANNELS
from registry.plugin import Plugin

SAME_AS = "same_as"
"""The name that stands for another modality's encoder, weights and all."""


def bind(recipe: Recipe, store: Store) -> Recipe:
    """Give every name its meaning in this store, and check every plug-in's options."""
    names = _store_names(recipe, store)
    config = recipe.model_dump(mode="json")
    data, model, train = config["data"], config["model"], config["train"]

    encoders = {names[name]: chain for name, chain in model["encoders"].items()}
    if recipe.model.network:
        encoders = dict.fromkeys(encoders or store.modalities, "identity")
    if not encoders:
        raise FusionError("The recipe has no encoder. Add model.encoders, or `base: fused`.")
    model["encoders"] = encoders

    for key in ("bands", "scales"):
        data[key] = _for_modalities(data[key], f"data.{key}", names, store, encoders)
    train["freeze"] = [names.get(name, name) for name in train["freeze"]]
    for name in set(train["freeze"]) - encoders.keys():
        raise unknown("encoder for train.freeze", name, encoders)

    data["grid"] = _grid(names.get(data["grid"], data["grid"]), list(encoders), store)
    data["labels"] = _one_of(data["labels"], store.label_sets, "label set")
    data["split"] = _one_of(data["split"], store.split_sets, "split set")
    data["draw"] = recipe.seed if recipe.data.per_class or recipe.data.label_share < 1 else 0
    for name in encoders:
        stored = 1 if data["grid"] else store.modalities[name].scale
        data["scales"].setdefault(name, stored)

    bound = Recipe.model_validate(config)
    for plugin, spec in plugins_of(bound):
        plugin.checked(spec.options)
    return bound


def plugins_of(recipe: Recipe) -> Iterator[tuple[Plugin, Spec]]:
    """Every plug-in that training this recipe calls."""
    model = recipe.model
    if model.classical:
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


def _store_names(recipe: Recipe, store: Store) -> dict[str, str]:
    """`rgb` and `hsi` also mean the store's only picture and only cube, whatever their names."""
    names = {}
    for name in recipe.model.encoders:
        if name in store.modalities:
            names[name] = name
            continue
        alike = [
            other
            for other, modality in store.modalities.items()
            if name == ("rgb" if modality.channels <= PICTURE_CHANNELS else "hsi")
        ]
        if len(alike) != 1 or alike[0] in recipe.model.encoders:
            raise FusionError(
                f"The recipe encodes {name!r}, but the store holds {', '.join(store.modalities)}. "
                f"Choose another recipe, or drop that input with model.encoders.{name}=null and "
                "add yours with model.encoders.NAME=ENCODER."
            )
        note(f"Using the modality {alike[0]!r} as {name}.")
        names[name] = alike[0]
    return names


def _for_modalities(
    settings: dict[str, Any], key: str, names: dict[str, str], store: Store, used: dict[str, Any]
) -> dict[str, Any]:
    for name in settings.keys() - store.modalities.keys() - {"rgb", "hsi"}:
        raise unknown(f"modality for {key}", name, store.modalities)
    renamed = {names.get(name, name): value for name, value in settings.items()}
    return {name: value for name, value in renamed.items() if name in used}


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
