"""A fingerprint of a plug-in's code, so that an edit is never mistaken for the old model.

Comments, docstrings and layout do not count. With `verbatim` they do, as they did in the runs of
format 1, whose fingerprints can only be recognised that way.
"""

import ast
import dis
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def is_own(module: str) -> bool:
    """Whether a module of this name is part of pcb-fusion."""
    return module.partition(".")[0] in ("registry", "fusion")


class Code:
    """What a plug-in's behaviour comes from: its file and the neighbours that it imports.

    Files are read at once, since Python goes on with what it loaded. A notebook's cells are read
    at each call, since one that is run later changes what the plug-in does.
    """

    def __init__(self, factory: Callable[..., Any]) -> None:
        self._factory = factory
        module = sys.modules.get(factory.__module__)
        path = _file(module) if module else None
        self._files = _contents(module) if module and path else None
        self.folder = path.parent if path else Path()

    def fingerprint(self, verbatim: bool = False) -> str:
        """A hash of the code as it is now known."""
        if self._files is None:
            parts = list(_Cells(self._factory.__module__, verbatim).read(self._factory))
        else:
            parts = _counted(self._files, verbatim)
        return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def _contents(module: ModuleType) -> list[bytes]:
    return [path.read_bytes() for path in _neighbours(module)]


def _counted(files: Iterable[bytes], verbatim: bool) -> list[bytes]:
    return sorted(files if verbatim else map(_statements, files))


@cache
def _statements(source: bytes) -> bytes:
    """Python source in one standard layout, with no comment or docstring."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # A compiled extension.
        return source
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED):
            node.body = [one for one in node.body if not _does_nothing(one)] or [ast.Pass()]
    return ast.unparse(tree).encode()


def _does_nothing(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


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
    return path == home or (beside and not is_own(package) and home.parent.name != "site-packages")


class _Cells:
    """A notebook has no file, so byte code stands in, with all that it uses from other cells."""

    def __init__(self, module: str, verbatim: bool) -> None:
        self._module, self._verbatim = module, verbatim
        self._seen: set[int] = set()

    def read(self, value: Any) -> Iterator[bytes]:
        if isinstance(value, str | bytes | int | float | None):
            yield repr(value).encode()
        elif inspect.ismodule(value) or getattr(value, "__module__", self._module) != self._module:
            yield from self._imported(value)
        elif id(value) not in self._seen:
            self._seen.add(id(value))
            for part in self._parts(value):
                yield from self.read(part)

    def _parts(self, value: Any) -> list[Any]:
        """Line numbers and cell names are left out, since they change with every kernel."""
        if inspect.isclass(value):
            ignored = ("__firstlineno__",) if self._verbatim else ("__firstlineno__", "__doc__")
            members = vars(value).items()
            return [*value.__bases__, *(own for name, own in members if name not in ignored)]
        if inspect.isfunction(value):
            used = [value.__globals__.get(name) for name in _globals_in(value.__code__)]
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *used, *enclosed]
        if isinstance(value, CodeType):
            if self._verbatim:
                return [value.co_code, *value.co_names, *value.co_consts]
            # No instruction refers to a docstring.
            return [part for step in dis.Bytecode(value) for part in (step.opname, step.argval)]
        if isinstance(value, property | staticmethod | classmethod):
            return [value.fget if isinstance(value, property) else value.__func__]
        if isinstance(value, dict):
            return [*value, *value.values()]
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if hasattr(value, "tobytes"):
            return [value.tobytes()]
        if isinstance(value, list | tuple):
            return [*value]
        return [*getattr(value, "__dict__", {}).values()]

    def _imported(self, value: Any) -> Iterator[bytes]:
        """A tensor or table counts by its values, and a module of the working folder as files."""
        if not inspect.isclass(value) and hasattr(value, "__array__"):
            values = value if hasattr(value, "tolist") else value.__array__()
            yield repr(values.tolist()).encode()
        module = value if inspect.ismodule(value) else sys.modules.get(value.__module__)
        if module is None or is_own(module.__name__):
            return
        path = _file(sys.modules.get(module.__name__.partition(".")[0], module))
        if path and Path.cwd() in (path.parent, path.parent.parent):
            yield from _counted(_contents(module), self._verbatim)


def _globals_in(code: CodeType) -> list[str]:
    inner = (own for own in code.co_consts if isinstance(own, CodeType))
    used = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return [*used, *(name for own in inner for name in _globals_in(own))]
