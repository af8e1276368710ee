"""From a study's name or file, and dotted overrides, to a checked study."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fusion.io.documents import read_yaml, validated
from fusion.recipe.loading import Overrides, Settings, leaves, locate, parse_overrides
from fusion.recipe.schema import Recipe
from fusion.study.schema import Study
from registry import FusionError, unknown

RECIPE_KEYS = Recipe.model_fields.keys() - {"seed"}


def load_study(source: str | Path, overrides: Overrides = ()) -> tuple[Study, list[Settings]]:
    """The study, and the settings for all its variants: first the file's, then the overrides.

    Args:
        source: A built-in name, or a YAML file.
        overrides: Keys of the study or of its recipes.
    """
    path = locate(source, "studies")
    document: dict[str, Any] = {"name": path.stem}
    from_file = _sort_into(document, read_yaml(path), str(path))
    _find_bases(document, path.parent)
    given = _sort_into(document, parse_overrides(overrides), "Overrides")
    study = validated(Study, document, f"The study {source}")
    if study.folds:
        from_file |= {"data.folds.count": study.folds, "data.folds.index": 0}
    return study, [from_file, given]


def dotted(changes: Mapping[str, Any]) -> Settings:
    """A variant's changes by dotted key.

    Args:
        changes: Nested or dotted keys of a recipe, other than its seed.
    """
    settings = dict(leaves(changes))
    if "seed" in settings:
        raise FusionError("A variant cannot set its seed. List them for all, as seeds: [0, 1, 2].")
    return settings


def _sort_into(document: dict[str, Any], entries: Mapping[str, Any], source: str) -> Settings:
    """Put a study's own keys into `document`, and return those that belong to a recipe."""
    settings = {}
    for key, value in entries.items():
        first, _, rest = str(key).partition(".")
        if first in RECIPE_KEYS:
            settings[key] = value
        elif key == "seed":
            document["seeds"] = [value]
        elif first not in Study.model_fields:
            raise FusionError(
                f"{source}: {unknown('key', first, [*Study.model_fields, *RECIPE_KEYS])}"
            )
        elif not rest:
            document[first] = str(value) if isinstance(value, Path) else value
        elif first == "variants" and "." in rest:
            name, _, setting = rest.partition(".")
            _section(_section(document, first), name)[setting] = value
        else:
            _section(document, first)[rest] = value
    return dotted(settings)


def _section(document: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(document.get(key), dict):
        document[key] = {}
    return document[key]


def _find_bases(document: dict[str, Any], folder: Path) -> None:
    """A recipe file that a study names lies beside the study."""
    variants = document.get("variants")
    for entry in [document, *(variants.values() if isinstance(variants, dict) else ())]:
        if isinstance(entry, dict) and isinstance(entry.get("base"), str):
            entry["base"] = str(locate(entry["base"], "recipes", folder))
