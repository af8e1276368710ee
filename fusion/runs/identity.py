"""What makes two runs the same: all that changes the result, and nothing else."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from functools import reduce
from typing import Any

from pydantic import BaseModel

from fusion.recipe.binding import plugins_of
from fusion.recipe.schema import Recipe, Section, Spec
from fusion.runs.record import Record, Run, open_run
from registry.plugin import FIRST_REVISION, Plugin

PARENT_KEYS = ("train.fine_tune", "train.warm_start", "train.teacher", "train.pseudo_labels")
"""The keys that name other runs. Which runs they are counts, and where they lie does not."""

IDLE_KEYS = ("train.accelerator", "train.effort", "train.loggers")
"""Where a run trains is free to change, and its effort has become its number of steps."""


def parents_of(recipe: Recipe) -> dict[str, list[Run]]:
    """The runs that a recipe learns from, by the key that names them."""
    parents = {}
    for key in PARENT_KEYS:
        named: Any = reduce(getattr, key.split("."), recipe)
        if named:
            parents[key] = [open_run(one) for one in ([named] if isinstance(named, str) else named)]
    return parents


def identified(record: Record) -> Record:
    """The record with the identity that follows from the rest of it."""
    content = json.dumps(essence_of(record), sort_keys=True)
    identity = hashlib.sha256(content.encode()).hexdigest()[:16]
    return record.model_copy(update={"identity": identity})


def essence_of(record: Record) -> dict[str, Any]:
    """All that counts in an identity. An empty part is left out, so that parts can be added."""
    recipe = record.recipe
    used = {id(spec): plugin for plugin, spec in plugins_of(recipe)}
    settings = _departures(recipe, used)
    for key in (*PARENT_KEYS, *IDLE_KEYS):
        settings.pop(key, None)
    for name in ("fusion", "decoder"):
        if id(getattr(recipe.model, name)) not in used:
            settings.pop(f"model.{name}", None)

    parts = {
        "settings": settings,
        "order": list(recipe.model.encoders),
        "store": record.source.fingerprint,
        "plugins": {name: code for name, code in record.plugins.items() if code != FIRST_REVISION},
        "files": record.files,
        "parents": record.parents,
        "members": [member.identity for member in record.members],
        "imported": record.imported,
    }
    return {name: part for name, part in parts.items() if part}


def code_fingerprints(recipe: Recipe) -> dict[str, str]:
    """What `Record.plugins` holds."""
    return {f"{one.kind}/{one.name}": one.fingerprint for one, _ in plugins_of(recipe)}


def file_fingerprints(recipe: Recipe) -> dict[str, str]:
    """What `Record.files` holds."""
    uses = defaultdict(list)
    for plugin, spec in plugins_of(recipe):
        for entry, fingerprint in plugin.file_fingerprints(spec.options).items():
            uses[f"{plugin.kind}/{plugin.name}/{entry}"].append(fingerprint)
    return {key: ", ".join(fingerprints) for key, fingerprints in uses.items()}


def _departures(section: BaseModel, used: Mapping[int, Plugin]) -> dict[str, Any]:
    """By dotted key, the settings that are not at their default."""
    fields = type(section).model_fields
    required = {name: getattr(section, name) for name in fields if fields[name].is_required()}
    usual = type(section)(**required)

    found: dict[str, Any] = {}
    for name in fields:
        value, default = getattr(section, name), getattr(usual, name)
        if isinstance(value, Section) and type(value) is type(default):
            found |= {f"{name}.{key}": own for key, own in _departures(value, used).items()}
        elif name in required or _plain(value, used) != _plain(default, used):
            found[name] = _plain(value, used)
    return found


def _plain(value: Any, used: Mapping[int, Plugin]) -> Any:
    """A setting as JSON, spelled one way."""
    if isinstance(value, Spec):
        return _departures(value, used) | _options(value, used.get(id(value)))
    if isinstance(value, BaseModel):
        return _departures(value, used)
    if isinstance(value, Mapping):
        return {str(key): _plain(own, used) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own, used) for own in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int | float | None) else repr(value)


def _options(spec: Spec, plugin: Plugin | None) -> dict[str, Any]:
    """Those that are not at their default. One that names a file counts by the file's content."""
    options = _plain(spec.options, {})
    if plugin is None or not options:
        return options
    defaults = _plain({name: option.default for name, option in plugin.options.items()}, {})
    return {
        name: value
        for name, value in options.items()
        if name not in plugin.files and (name, value) not in defaults.items()
    }
