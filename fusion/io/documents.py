"""Read YAML, JSON and XML, and check what they hold against a model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args

import yaml
from lxml import etree
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from fusion.io.locations import MAX_TEXT_BYTES, Location, read_small
from fusion.io.text import read_text
from registry import FusionError, unknown

MAX_BYTES = 4_000_000
MAX_RECORD_BYTES = 200 * 10**6
MAX_DEPTH = 32
MAX_VALUES = 1_000_000

Model = TypeVar("Model", bound=BaseModel)


class _TextLoader(yaml.CSafeLoader):
    """Keeps every value as typed."""

    yaml_implicit_resolvers: ClassVar[dict] = {}  # type: ignore[misc]

    @classmethod
    def recognise(cls, tag: str, pattern: str) -> None:
        cls.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"), None)


_TextLoader.recognise("null", "|~|null|Null|NULL")
_TextLoader.recognise("merge", "<<")


class _ValueLoader(_TextLoader):
    """Reads numbers as people mean them: 1e-3 is a float, and 010 is ten."""


_ValueLoader.recognise("bool", "(?i:true|false|yes|no|on|off)")
_ValueLoader.recognise("int", r"[-+]?\d+(_\d+)*")
_ValueLoader.recognise("float", r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|\.inf)")
_ValueLoader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value))


def read_yaml(path: str | Path, *, as_typed: bool = False) -> dict[str, Any]:
    """Read a file of `key: value` lines.

    With `as_typed` every value stays text, so that ids such as 007 and 1.10 survive; `validated`
    then turns text into numbers where the model asks for them.
    """
    document = parse_yaml(read_text(Path(path), MAX_BYTES), str(path), as_typed=as_typed)
    if not isinstance(document, dict):
        raise FusionError(f"{path} should hold lines of the form `key: value`, but does not.")
    return document


def parse_yaml(text: str, source: str, *, as_typed: bool = False) -> Any:
    """Parse one YAML value, such as the right side of `seeds=[0,1]`."""
    loader = _TextLoader if as_typed else _ValueLoader
    try:
        _check_structure(yaml.parse(text, loader), source)
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        raise FusionError(_syntax_message(error, text, source)) from None
    except yaml.reader.ReaderError as error:
        raise FusionError(
            f"{source} holds a control character, at position {error.position}. Delete it."
        ) from None
    except (ValueError, LookupError, AttributeError) as error:  # From tags, as in `!!int x`.
        raise FusionError(f"{source} holds a value that cannot be read: {error}") from None


def _syntax_message(error: yaml.MarkedYAMLError, text: str, source: str) -> str:
    """Quotes the line with repr, which shows up tabs and no-break spaces."""
    is_in_token = "scanning" in str(error.context)
    mark = error.context_mark if is_in_token and error.context_mark else error.problem_mark
    lines = text.splitlines()
    if mark and mark.line < len(lines):
        source += f", line {mark.line + 1} ({lines[mark.line][:60]!r})"
    return (
        f"{source}: {error.problem}. Indent with spaces and not tabs, put a plain space after "
        "each colon, and put 'single quotes' round a value that holds { } * : or \\."
    )


@dataclass
class _Collection:
    """A list or mapping that is being read."""

    anchor: str | None
    start: int
    keys: set[str] | None
    length: int = 0


def _check_structure(events: Iterator[Any], source: str) -> None:
    """Refuse repeated keys, and count values as they would be with every alias written out."""
    count = 0
    opened = [_Collection(None, 0, None)]
    sizes: dict[str | None, int] = {}
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            closed = opened.pop()
            sizes[closed.anchor] = count - closed.start
        elif isinstance(event, yaml.NodeEvent):
            _check_key(event, opened[-1], source)
            if isinstance(event, yaml.CollectionStartEvent):
                keys = set[str]() if isinstance(event, yaml.MappingStartEvent) else None
                opened.append(_Collection(event.anchor, count, keys))
                sizes[event.anchor] = MAX_VALUES  # An alias inside its own anchor never ends.
            count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1

        if len(opened) > MAX_DEPTH + 1:
            raise FusionError(f"{source} is nested more than {MAX_DEPTH} deep, which is the limit.")
        if count > MAX_VALUES:
            raise FusionError(f"{source} expands to over {MAX_VALUES:,} values, the limit.")


def _check_key(event: Any, parent: _Collection, source: str) -> None:
    parent.length += 1
    if parent.keys is not None and parent.length % 2 and isinstance(event, yaml.ScalarEvent):
        if event.value in parent.keys:
            line = event.start_mark.line + 1  # type: ignore[union-attr]
            raise FusionError(f"{source}, line {line}: {event.value!r} is given twice. Keep one.")
        parent.keys.add(event.value)


def read_xml(path: Location, limit: int = MAX_TEXT_BYTES) -> Any:
    """The root element of an XML file, in whatever encoding it declares.

    Args:
        path: The file.
        limit: The size in bytes above which it is refused.
    """
    parser = etree.XMLParser(remove_comments=True, resolve_entities=False)
    try:
        return etree.fromstring(read_small(path, limit), parser)
    except etree.XMLSyntaxError as error:
        raise FusionError(f"Cannot read {path} as XML: {error.msg}. Export it again.") from None


def read_versioned(model: type[Model], path: Path, version: int, remedy: str) -> Model:
    """A JSON file of this `version` or an earlier one. `remedy` is what to do if it is damaged."""
    try:
        content = from_json(read_small(path, MAX_RECORD_BYTES))
    except ValueError as error:
        raise FusionError(f"{path} is damaged ({error}). {remedy}") from None
    if isinstance(content, dict) and content.get("format_version", 1) not in range(1, version + 1):
        raise FusionError(
            f"{path} has format {content['format_version']}, and this release reads {version}. "
            "Upgrade pcb-fusion."
        )
    return validated(model, content, str(path))


def validated(model: type[Model], data: object, source: str) -> Model:
    """Check `data` against a pydantic model. The error names every wrong key."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = list(dict.fromkeys(_explain(model, detail) for detail in error.errors()))
    separator = " " if len(problems) == 1 else "\n  "
    raise FusionError(separator.join([f"{source}:", *problems[:50]]))


def _explain(model: type[BaseModel], detail: ErrorDetails) -> str:
    *parents, last = [str(part) for part in detail["loc"]] or [""]
    key = ".".join([*parents, last])
    if detail["type"] == "extra_forbidden":
        place = f"In {'.'.join(parents)}: " if parents else ""
        return place + str(unknown("key", last, _keys_under(model, parents)))
    if detail["type"] == "missing":
        return f"{key} is missing."
    if detail["type"] == "value_error":
        return f"{key}: {detail['ctx']['error']}".removeprefix(": ")
    return f"{key}: {detail['msg']}, but got {detail['input']!r:.80}.".removeprefix(": ")


def _keys_under(model: type[BaseModel], parents: list[str]) -> list[str]:
    for part in parents:
        if part in model.model_fields:
            model = next(_models_in(model.model_fields[part].annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    for argument in get_args(annotation):
        yield from _models_in(argument)
    if not get_args(annotation) and isinstance(annotation, type):
        yield from [annotation] if issubclass(annotation, BaseModel) else []
