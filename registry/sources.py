"""A fingerprint of a plug-in's code, so that an edit is never mistaken for the old model."""

import hashlib
import inspect
import marshal
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


def fingerprint(factory: Callable[..., Any]) -> str:
    """Hash the defining file and the neighbouring files that it imports, however indirectly."""
    module = sys.modules.get(factory.__module__)
    if module is None or _file(module) is None:
        parts = _compiled(factory)
    else:
        parts = sorted(path.read_bytes() for path in _neighbours(module))
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def _file(module: ModuleType) -> Path | None:
    name = vars(module).get("__file__")
    return Path(name) if name and Path(name).is_file() else None


def _neighbours(start: ModuleType) -> set[Path]:
    """Files of the same package or, for a lone file, of modules that lie beside it."""
    home = _file(sys.modules.get(start.__name__.partition(".")[0], start)) or _file(start)
    assert home is not None
    found: set[Path] = set()
    waiting = [start]
    while waiting:
        module = waiting.pop()
        path = _file(module)
        if path is None or path in found or not _is_below(path, module, home):
            continue
        found.add(path)
        for value in vars(module).values():
            if inspect.ismodule(value):
                waiting.append(value)
            elif callable(value) and getattr(value, "__module__", None) in sys.modules:
                waiting.append(sys.modules[value.__module__])
    return found


def _is_below(path: Path, module: ModuleType, home: Path) -> bool:
    # A lone file's folder may also hold a virtual environment or this project; neither counts.
    if home.name == "__init__.py":
        return path.is_relative_to(home.parent)
    package = module.__name__.partition(".")[0]
    beside = path.parent == home.parent or path.is_relative_to(home.parent / package)
    return path == home or (
        beside and package != "registry" and home.parent.name != "site-packages"
    )


def _compiled(factory: Callable[..., Any]) -> list[bytes]:
    """Code typed into a notebook has no file, so its byte code stands in."""
    members = vars(factory).values() if inspect.isclass(factory) else [factory]
    return [
        marshal.dumps(member.__code__) + repr(member.__defaults__).encode()
        for member in members
        if inspect.isfunction(member)
    ]
