"""Give each cell of a study its recipe, and say which are compared with which."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from fusion.io.console import note
from fusion.recipe.binding import plugins_of
from fusion.recipe.loading import Settings, changed, load_recipe, modality_in
from fusion.recipe.modalities import is_cube, meant_by, renamed, restricted, with_store_names
from fusion.recipe.schema import Recipe
from fusion.store.reader import Store
from fusion.study.grid import Cell, cells_of
from fusion.study.schema import Study
from registry import FusionError, unknown

OPTION = re.compile(r"(model\.(encoders\.[^.]+|fusion|decoder|network)|train\.loss)\.(?!name$).+")
"""The dotted key of a plug-in's option."""
SHARED = "The study's settings"


@dataclass(frozen=True)
class Variant:
    """One recipe of a study, and the variants that it is compared with."""

    name: str
    recipe: Recipe
    against: tuple[str, ...] = ()
    warm_start: bool = False
    own_steps: bool = False
    """Whether the study varies its length on purpose."""


@contextmanager
def about(variant: str) -> Iterator[None]:
    """Name the variant in any complaint.

    Args:
        variant: Its name.
    """
    try:
        yield
    except FusionError as error:
        raise FusionError(f"Variant {variant!r}: {error}") from None


def variants_of(study: Study, layers: Sequence[Settings], store: Store) -> list[Variant]:
    """The variants that the store can feed, each with its recipe and baselines.

    Args:
        study: The study's keys.
        layers: The settings for all variants: first the file's, then the overrides.
        store: The store that the study runs on.
    """
    shared = [renamed(settings, store) for settings in layers]
    names = {config.base or study.base for config in study.variants.values()}
    if study.plugins or not names:
        names.add(study.base)
    bases = {name: with_store_names(load_recipe(name), store, every=True) for name in names}
    for settings in shared:
        bases = _with_shared(bases, settings)

    cells = cells_of(study, bases.get(study.base) or bases[min(bases)], store)
    baselines = _baselines(study, cells)
    for name in set(study.only) - baselines.keys():
        raise unknown("variant", name, baselines)

    variants = []
    for cell in cells:
        if study.only and cell.name not in study.only:
            continue
        with about(cell.name):
            recipe = _recipe(cell, bases[cell.base or study.base], shared[-1], store)
        if recipe is None:
            note(f"Leaving out {cell.name}: the store lacks its input.")
            continue
        if unmet := _unmet(cell, recipe, store):
            note(f"Leaving out {cell.name}: it needs {unmet}.")
            continue
        own_steps = "train.steps" in cell.settings
        variants.append(
            Variant(cell.name, recipe, baselines[cell.name], cell.warm_start, own_steps)
        )
    if not variants:
        raise FusionError(f"No variant takes the store's {', '.join(store.modalities)}.")
    if "model.fusion" in study.grid and all(len(v.recipe.model.encoders) < 2 for v in variants):
        raise FusionError(
            "The study compares fusion heads, which need two modalities, but its variants have "
            f"only {', '.join(variants[0].recipe.model.encoders)}."
        )

    for key in shared[-1].keys() & {key for cell in cells for key in renamed(cell.settings, store)}:
        note(f"The study varies {key}, so the override holds only in variants that do not set it.")
    return _compared(variants, bool(study.only))


def _compared(variants: list[Variant], are_chosen: bool) -> list[Variant]:
    """Each against those of its baselines that are here. If `only` left none, against the first."""
    kept = {variant.name for variant in variants}
    variants = [replace(v, against=tuple(n for n in v.against if n in kept)) for v in variants]
    first, *others = variants
    if not are_chosen or not others or any(variant.against for variant in variants):
        return variants
    note(f"`only` leaves none of the study's comparisons, so {first.name} is the baseline.")
    return [first, *(replace(variant, against=(first.name,)) for variant in others)]


def _with_shared(bases: dict[str, Recipe], settings: Settings) -> dict[str, Recipe]:
    """A setting is not for a base that lacks its modality or option, as long as another has it."""
    everywhere = {modality for base in bases.values() for modality in base.model.encoders}
    options = {key: value for key, value in settings.items() if OPTION.fullmatch(key)}
    rest = {key: value for key, value in settings.items() if key not in options}

    result = {}
    for name, base in bases.items():
        absent = everywhere - base.model.encoders.keys()
        own = {key: value for key, value in rest.items() if modality_in(key) not in absent}
        result[name] = changed(base, own, SHARED)
    for key, value in options.items():
        takers = {n: new for n, base in result.items() if (new := _if_taken(base, key, value))}
        result |= takers or {n: changed(base, {key: value}, SHARED) for n, base in result.items()}
    return result


def _recipe(cell: Cell, base: Recipe, overrides: Settings, store: Store) -> Recipe | None:
    settings = renamed(cell.settings, store)
    recipe = changed(base, settings, "Its settings")

    # An option that the user gave a plug-in also reaches another in its place that takes it.
    for key, value in overrides.items():
        if OPTION.fullmatch(key) and any(key.startswith(f"{own}.") for own in settings):
            recipe = _if_taken(recipe, key, value) or recipe

    meanings = [meant_by(name, store) for name in cell.inputs]
    inputs = [own for names in meanings for own in names] or list(recipe.model.encoders)
    return restricted(recipe, inputs) if inputs and all(meanings) else None


def _unmet(cell: Cell, recipe: Recipe, store: Store) -> str | None:
    inputs = [name for name in recipe.model.encoders if name in store.modalities]
    if "pair" in cell.needs and len(inputs) < 2:
        return "two modalities"
    if "cube" in cell.needs and not any(is_cube(store, name) for name in inputs):
        return "a cube"
    return None


def _if_taken(recipe: Recipe, option: str, value: object) -> Recipe | None:
    try:
        recipe = changed(recipe, {option: value}, SHARED)
        for plugin, spec in plugins_of(recipe):
            plugin.checked(spec.options)
    except FusionError:
        return None
    return recipe


def _baselines(study: Study, cells: Sequence[Cell]) -> dict[str, tuple[str, ...]]:
    """A baseline is a whole variant, or a value of one axis with the other axes held still."""
    names = [cell.name for cell in cells]
    wanted = list(study.baseline)
    if "each" in wanted:
        wanted.remove("each")
        singles = {cell.inputs[0] for cell in cells if len(cell.inputs) == 1}
        wanted += dict.fromkeys(part for cell in cells for part in cell.parts if part in singles)
    elif not wanted and not any(cell.against for cell in cells):
        wanted = names[:1]

    known = {*names, *(part for cell in cells for part in cell.parts)}
    for name in {*wanted, *(name for cell in cells for name in cell.against)} - known:
        raise unknown("variant to compare with", name, known)

    axes = [{cell.parts[axis] for cell in cells} for axis in range(len(cells[0].parts))]
    found = {}
    for cell in cells:
        own = cell.against or (() if {cell.name, *cell.parts} & set(wanted) else wanted)
        others = [
            "-".join(
                name if name in axis else part for part, axis in zip(cell.parts, axes, strict=True)
            )
            if name not in names
            else name
            for name in own
        ]
        found[cell.name] = tuple(name for name in dict.fromkeys(others) if name != cell.name)
    return found
