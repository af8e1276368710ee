"""`fusion list`: every plug-in with its options, and the built-in recipes and studies."""

import builtins
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from fusion.recipe.loading import built_in
from registry import load_plugin
from registry.catalogue import CATALOGUES
from registry.plugin import REQUIRED, Plugin


class Entry(BaseModel):
    name: str
    purpose: str
    options: dict[str, Any] = {}
    """Each option's default, or "required"."""


def list(*, plugins: Sequence[str | Path] = ()) -> dict[str, builtins.list[Entry]]:
    """Every plug-in, recipe and study, by kind.

    Args:
        plugins: Python files of plug-ins to load first.
    """
    load_plugin(*plugins)
    found = {kind: [*map(_plugin, each.all().values())] for kind, each in CATALOGUES.items()}
    for kind, folder in (("recipe", "recipes"), ("study", "studies")):
        found[kind] = [_document(name, path) for name, path in built_in(folder).items()]
    return found


def _plugin(plugin: Plugin) -> Entry:
    options = {
        name: "required"
        if option.default is REQUIRED
        else to_jsonable_python(option.default, fallback=repr)
        for name, option in plugin.options.items()
    }
    return Entry(name=plugin.name, purpose=plugin.purpose, options=options)


def _document(name: str, path: Path) -> Entry:
    first = path.read_text(encoding="utf-8").partition("\n")[0]
    return Entry(
        name=name, purpose=first.removeprefix("#").strip() if first.startswith("#") else ""
    )
