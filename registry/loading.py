"""Plug-ins from a user's own Python files."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType

from registry.catalogue import CATALOGUES
from registry.errors import FusionError, blame

_loaded: dict[Path, bytes] = {}


def load_plugin(*files: str | Path) -> None:
    """Run files for their decorators. Loading one again does nothing unless it was edited.

    Args:
        *files: Python files.
    """
    for file in files:
        _load(file)


def _load(file: str | Path) -> None:
    path = Path(file).resolve()
    if path.suffix != ".py" or not path.is_file():
        raise FusionError(f"The plug-in {file} is not a Python file. Check the path.")
    source = path.read_bytes()
    if _loaded.get(path) == source:
        return

    module = ModuleType(f"fusion_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    _forget(path, module)
    sys.modules[module.__name__] = module
    # Last on the path, so that it finds its neighbours but they shadow no library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        # Compiled afresh: cached byte code misses an edit made within the same second.
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        _forget(path, module)
        cause = str(error) if isinstance(error, FusionError) else blame(error)
        raise FusionError(f"The plug-in {file} failed to load. {cause}") from error
    _loaded[path] = source


def loaded_files() -> tuple[Path, ...]:
    """What a worker process must load to know the same plug-ins as this one."""
    return tuple(_loaded)


def _forget(path: Path, module: ModuleType) -> None:
    _loaded.pop(path, None)
    for catalogue in CATALOGUES.values():
        catalogue.forget(module.__name__)
