"""Spell out a study's named variants and its grid, one cell for each combination."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product
from typing import Any

from fusion.recipe.loading import Settings, modality_in
from fusion.recipe.modalities import is_cube, meant_by
from fusion.recipe.schema import Recipe
from fusion.store.reader import Store
from fusion.study.loading import dotted
from fusion.study.schema import MAX_RUNS, Need, Study
from registry import FusionError, unknown
from registry.catalogue import DECODERS, ENCODERS, FUSIONS, LOSSES, MODELS, Catalogue

FUSED = "fused"
CATALOGUE_OF = {
    "model.fusion": FUSIONS,
    "model.decoder": DECODERS,
    "model.network": MODELS,
    "train.loss": LOSSES,
}


@dataclass(frozen=True)
class Cell:
    """`parts` has a label for each axis. The named variants are the first axis."""

    parts: tuple[str, ...]
    settings: Settings = field(default_factory=dict)
    base: str | None = None
    inputs: tuple[str, ...] = ()
    warm_start: bool = False
    against: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()

    @property
    def name(self) -> str:
        return "-".join(self.parts)

    def joined(self, other: "Cell") -> "Cell":
        return replace(
            self,
            parts=self.parts + other.parts,
            settings=self.settings | other.settings,
            inputs=other.inputs or self.inputs,
        )


def cells_of(study: Study, base: Recipe, store: Store) -> list[Cell]:
    """Every combination of the named variants and the grid's values.

    Args:
        study: The study's keys.
        base: Its base recipe, under the store's names.
        store: The store that the study runs on.
    """
    named = [
        Cell(
            (name,), dotted(v.model_extra or {}), v.base, v.inputs, v.warm_start, v.against, v.needs
        )
        for name, v in study.variants.items()
    ]
    if study.plugins:
        named += _of_plugins(study, base, store)
    axes = [named] if named else []
    axes += [_axis(key, values, study, base, store) for key, values in study.grid.items()]
    runs = math.prod(map(len, axes)) * len(study.seeds) * (study.folds or 1)
    if not 0 < runs <= MAX_RUNS:
        raise FusionError(f"The study has {runs:,} runs. It must have 1 to {MAX_RUNS:,}.")

    cells = [reduce(Cell.joined, combination) for combination in product(*axes)]
    for name, count in Counter(cell.name for cell in cells).items():
        if count > 1 or not name.strip():
            raise FusionError(f"Each variant needs a name of its own, which {name!r} is not.")
    return cells


def _of_plugins(study: Study, base: Recipe, store: Store) -> list[Cell]:
    """The base recipe with each of the user's plug-ins in turn, under that plug-in's name."""
    cells = {name: Cell((name,)) for name in study.variants}
    for key in (*CATALOGUE_OF, "encoder"):
        for cell in _axis(key, ["plugins"], study, base, store):
            name = f"{cell.name}-{key.rpartition('.')[2]}" if cell.name in cells else cell.name
            needs: tuple[Need, ...] = ("pair",) if key == "model.fusion" else ()
            cells[name] = replace(cell, parts=(name,), needs=needs)
    return [cell for name, cell in cells.items() if name not in study.variants]


def _axis(key: str, values: Any, study: Study, base: Recipe, store: Store) -> list[Cell]:
    if key == "encoder":
        name, *_ = meant_by(study.modality or store.frame, store) or [study.modality or ""]
        if name not in store.modalities:
            raise unknown("modality", name, store.modalities)
        key = f"model.encoders.{name}"
        if isinstance(values, dict):
            values = values.get("cube" if is_cube(store, name) else "picture", [])
    if isinstance(values, dict):
        raise FusionError(f"grid.{key} must be a list of values.")
    if key == "inputs":
        return [cell for value in values for cell in _inputs(value, list(base.model.encoders))]

    catalogue = _catalogue(key)
    cells: dict[str, Cell] = {}
    for value in values:
        if catalogue and value == "base":
            label = _base_label(key, base, store)
            cells.setdefault(label, Cell((label,)))
            continue
        for one in _expanded(value, catalogue):
            label = _label(one) if catalogue else f"{key.rpartition('.')[2]}={_label(one)}"
            cells.setdefault(label, Cell((label,), dotted({key: one})))
    return list(cells.values())


def _inputs(value: Any, names: list[str]) -> list[Cell]:
    if value == "each":
        return [Cell((name,), inputs=(name,)) for name in names]
    if value == FUSED:
        return [Cell((FUSED,))] if len(names) > 1 else []
    chosen = tuple(map(str, value if isinstance(value, list) else [value]))
    return [Cell(("+".join(chosen),), inputs=chosen)]


def _catalogue(key: str) -> Catalogue | None:
    return ENCODERS if key == f"model.encoders.{modality_in(key)}" else CATALOGUE_OF.get(key)


def _expanded(value: Any, catalogue: Catalogue | None) -> list[Any]:
    if catalogue is None or value not in ("all", "plugins"):
        return [value]
    return [
        name
        for name, plugin in catalogue.all().items()
        if value == "all" or not plugin.factory.__module__.startswith("registry.")
    ]


def _base_label(key: str, base: Recipe, store: Store) -> str:
    if name := modality_in(key):
        specs: Any = base.model.encoders.get((meant_by(name, store) or [name])[0])
    else:
        specs = reduce(getattr, key.split("."), base)
    specs = specs if isinstance(specs, tuple) else [specs] if specs else []
    return "+".join(spec.name for spec in specs) or "base"


def _label(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_label, value)) or "none"
    if isinstance(value, dict):
        return ",".join(_label(v) if k == "name" else f"{k}={_label(v)}" for k, v in value.items())
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
