"""A fingerprint of a plug-in's code, so that an edit is never mistaken for the old model."""

import dis
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


def fingerprinter(factory: Callable[..., Any]) -> Callable[[], str]:
    """Gives the hash of the defining file and the neighbours that it imports, however indirectly.

    Files are read at once, since Python goes on with what it loaded. A notebook's cells are read
    at each call, since one that is run later changes what the plug-in does.
    """
    module = sys.modules.get(factory.__module__)
    if module is None or _file(module) is None:
        return lambda: _hashed(_typed(factory, factory.__module__, set()))
    of_files = _hashed(sorted(path.read_bytes() for path in _neighbours(module)))
    return lambda: of_files


def _hashed(parts: Iterable[bytes]) -> str:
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


def _typed(value: Any, home: str, seen: set[int]) -> Iterator[bytes]:
    """A notebook has no file, so byte code stands in, with all that it uses from other cells."""
    if isinstance(value, str | bytes | int | float | None):
        yield repr(value).encode()
    elif inspect.ismodule(value) or getattr(value, "__module__", home) != home:
        yield from _imported(value)
    elif id(value) not in seen:
        seen.add(id(value))
        for part in _parts(value):
            yield from _typed(part, home, seen)


def _parts(value: Any) -> list[Any]:
    """Line numbers and cell names are left out, since they change with every kernel."""
    if inspect.isclass(value):
        members = vars(value).items()
        return [*value.__bases__, *(own for name, own in members if name != "__firstlineno__")]
    if inspect.isfunction(value):
        used = [value.__globals__.get(name) for name in _globals_in(value.__code__)]
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *used, *enclosed]
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "tobytes"):
        return [value.tobytes()]
    return (
        [*value] if isinstance(value, list | tuple) else [*getattr(value, "__dict__", {}).values()]
    )


def _globals_in(code: CodeType) -> list[str]:
    inner = (own for own in code.co_consts if isinstance(own, CodeType))
    used = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return [*used, *(name for own in inner for name in _globals_in(own))]


def _imported(value: Any) -> Iterator[bytes]:
    """A tensor or table counts by its values, and a module from the working folder by its files."""
    if not inspect.isclass(value) and hasattr(value, "__array__"):
        values = value if hasattr(value, "tolist") else value.__array__()
        yield repr(values.tolist()).encode()
    module = value if inspect.ismodule(value) else sys.modules.get(value.__module__)
    path = module and _file(sys.modules.get(module.__name__.partition(".")[0], module))
    is_local = path and Path.cwd() in (path.parent, path.parent.parent)
    if module and is_local and not module.__name__.startswith("registry"):
        yield from sorted(file.read_bytes() for file in _neighbours(module))
