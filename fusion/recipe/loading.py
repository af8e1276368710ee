"""From a recipe's name or file, and dotted overrides, to a checked recipe."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

import configs
from fusion.io.documents import parse_yaml, read_yaml, validated
from fusion.recipe.schema import Fit, Recipe
from registry import FusionError, unknown

Overrides = Mapping[str, Any] | Sequence[str]
"""`["train.steps=50"]`, `{"train.steps": 50}` or `{"train": {"steps": 50}}`."""

Settings = dict[str, Any]
"""Changes to a recipe, by dotted key, in the order in which they apply."""

MAX_BASES = 16
BY_MODALITY = ("model.encoders", "data.scales", "data.bands")


def built_in(kind: str) -> dict[str, Path]:
    """The shipped `recipes` or `studies` by name. A leading underscore marks a mere base."""
    folder = Path(configs.__file__).parent / kind
    files = sorted(path for path in folder.rglob("*.yaml") if not path.name.startswith("_"))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in files}


def locate(name: str | Path, kind: str, beside: Path = Path()) -> Path:
    """The file of a built-in name, or else of a path."""
    known = built_in(kind)
    if isinstance(name, str) and name in known:
        return known[name]
    if (beside / name).is_file():
        return beside / name
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        raise FusionError(f"There is no file {beside / name}. Check the path.")
    raise unknown(f"file, and none of the built-in {kind},", str(name), known)


def load_recipe(source: str | Path | Recipe, overrides: Overrides = ()) -> Recipe:
    """Read and check a recipe. Its rules are applied later, once it meets a store.

    Args:
        source: A built-in name, a YAML file or a recipe.
        overrides: Changes, as `["train.steps=50"]` or `{"train.steps": 50}`.
    """
    recipe = source if isinstance(source, Recipe) else _read(locate(source, "recipes"), MAX_BASES)
    return changed(recipe, overrides, "Overrides")


def _read(path: Path, bases_left: int) -> Recipe:
    if not bases_left:
        raise FusionError(f"{path} has over {MAX_BASES} bases. Does it name itself as its base?")
    document = read_yaml(path)
    base = document.pop("base", None)
    start = _read(locate(str(base), "recipes", path.parent), bases_left - 1) if base else Recipe()
    return changed(start, document, str(path))


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed = {}
    for text in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise FusionError(
                f"{text!r} is not an override. Write key=value, as in train.steps=50."
            )
        parsed[key.strip()] = parse_yaml(value, f"The value of {key}")
    return parsed


def changed(recipe: Recipe, overrides: Overrides, source: str) -> Recipe:
    """Sections merge key by key. Naming another plug-in drops the old one's options."""
    changes = list(leaves(parse_overrides(overrides)))
    fit = _remembering(recipe.fit, changes, source)
    config = OmegaConf.create(recipe.model_dump(mode="json", exclude={"fit"}))
    for key, value in changes:
        # The rules may yet give a modality of the store the encoder that such an option is for.
        is_early = is_option(key) and modality_in(key) not in config.model.encoders
        if key.partition(".")[0] == "fit" or (is_early and "inputs" in fit.rules):
            continue
        parent, _, last = key.rpartition(".")
        try:
            current = OmegaConf.select(config, parent) if parent else None
            if isinstance(current, str) and last != "name":
                OmegaConf.update(config, parent, {"name": current}, merge=False)
            elif last == "name" and parent and getattr(current, "name", None) != value:
                OmegaConf.update(config, parent, {}, merge=False)
            OmegaConf.update(config, key, value, merge=False)
        except (OmegaConfBaseException, ValueError, TypeError) as error:
            raise FusionError(
                f"{source}: cannot set {key} ({str(error).splitlines()[0]}). "
                "An item of a list goes by its position, as in train.loss.0.weights."
            ) from None
    return validated(Recipe, OmegaConf.to_container(config), source).model_copy(update={"fit": fit})


def modality_in(key: str) -> str | None:
    """The modality that a dotted key is about."""
    parts = key.split(".")
    return parts[2] if len(parts) > 2 and ".".join(parts[:2]) in BY_MODALITY else None


def is_option(key: str) -> bool:
    """Whether a dotted key sets an option of an encoder, and does not name one."""
    parts = key.split(".")
    return parts[:2] == ["model", "encoders"] and parts[3:] not in ([], ["name"])


def _remembering(fit: Fit, changes: Sequence[tuple[str, Any]], source: str) -> Fit:
    """While rules are on, keep each change, so that it can be made again after them."""
    given = dict(changes)
    rules = given.get("fit", given.get("fit.rules", fit.rules))
    kept = list(fit.settings)
    for key, value in changes:
        if key.partition(".")[0] != "fit":
            kept = [old for old in kept if not f"{old[0]}.".startswith(f"{key}.")]
            kept.append((key, value))
    return validated(Fit, {"rules": rules, "settings": kept if rules else ()}, f"{source}: fit")


def leaves(changes: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in changes.items():
        if isinstance(value, Mapping) and value and "name" not in value:
            yield from leaves(value, f"{prefix}{key}.")
        elif value is not None or prefix or key not in ("data", "model", "train", "predict"):
            yield f"{prefix}{key}", str(value) if isinstance(value, Path) else value
