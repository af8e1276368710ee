"""One registered class: its options, its purpose and how to build it."""

import hashlib
import inspect
from collections import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import xxhash
from pydantic import ConfigDict, TypeAdapter, ValidationError

from registry.errors import FusionError, blame, unknown
from registry.sources import Code

REQUIRED = inspect.Parameter.empty
FIRST_REVISION = "revision 1"
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_WITHOUT_FIRST = ("aligner", "callback", "logger")
_SUPPLIED = {
    "optimiser": ("lr", "weight_decay", "may_fuse"),
    "schedule": ("steps", "total_steps", "max_lr"),
    "logger": ("save_dir",),
}
"""By kind, the arguments that the engine gives to a constructor that names them."""


@dataclass(frozen=True)
class Plugin:
    """A class or function under its registered name. A built-in has no `code`."""

    kind: str
    name: str
    factory: Callable[..., Any]
    code: Code | None = None

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"

    @property
    def fingerprint(self) -> str:
        """It changes when the plug-in's results may have.

        A built-in says so itself, by raising its `revision`, so that upgrades keep runs the same.
        """
        if self.code:
            return self.code.fingerprint()
        return f"revision {getattr(self.factory, 'revision', 1)}"

    @property
    def files(self) -> tuple[str, ...]:
        """The files that it reads: options that name one, and paths from its own folder."""
        declared = getattr(self.factory, "identity_files", ())
        return tuple(map(str, [declared] if isinstance(declared, str | Path) else declared))

    def file_fingerprints(self, given: Mapping[str, Any]) -> dict[str, str]:
        """A hash of the content of each of `files`.

        Args:
            given: The options that a recipe gives the plug-in.
        """
        found = {}
        for entry in self.files:
            if entry in self.options:
                path = given.get(entry, self.options[entry].default)
            else:
                path = (self.code.folder if self.code else Path()) / entry
            paths = [] if path is None else path if isinstance(path, list | tuple) else [path]
            for one in paths:
                if not Path(str(one)).exists():
                    raise FusionError(f"The {self} reads {one}, which is missing. Check the path.")
            found[entry] = " ".join(_content_hash(Path(str(one))) for one in paths)
        return found

    @property
    def purpose(self) -> str:
        return (self.factory.__doc__ or "").strip().partition("\n")[0]

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The constructor's arguments after the first, which the engine supplies."""
        # PyTorch's schedules are annotated with names that their module does not import.
        names = vars(abc) if self.kind == "schedule" else None
        every = [*inspect.signature(self.factory, locals=names, eval_str=True).parameters.values()]
        rest = every if self.kind in _WITHOUT_FIRST else every[1:]
        return {parameter.name: parameter for parameter in rest if parameter.kind not in _VARIADIC}

    @property
    def options(self) -> dict[str, inspect.Parameter]:
        """The parameters that a recipe may set."""
        supplied = getattr(self.factory, "supplied", _SUPPLIED.get(self.kind, ()))
        return {name: value for name, value in self.parameters.items() if name not in supplied}

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options, converted to the types that the constructor names."""
        options = self.options
        for name in given.keys() - options.keys():
            raise unknown(f"option of {self}", name, options)
        for name, parameter in options.items():
            if parameter.default is REQUIRED and name not in given:
                raise FusionError(f"The {self} needs the option {name!r}.")
        return {name: self._converted(options[name], value) for name, value in given.items()}

    def build(self, first: object, options: Mapping[str, Any], **supplied: Any) -> Any:
        """Call the constructor. Of `supplied`, it gets only what it asks for."""
        wanted = {name: value for name, value in supplied.items() if name in self.parameters}
        arguments = self.checked(options) | wanted
        leading = () if self.kind in _WITHOUT_FIRST else (first,)
        try:
            return self.factory(*leading, **arguments)
        except FusionError as error:
            raise FusionError(f"The {self} could not be built. {error}") from error
        except Exception as error:
            raise FusionError(f"The {self} could not be built. {blame(error)}") from error

    def _converted(self, parameter: inspect.Parameter, value: Any) -> Any:
        if parameter.annotation is REQUIRED:
            return value
        config = ConfigDict(arbitrary_types_allowed=True)
        # Inside a list, since pydantic takes no config for a dataclass or a model on its own.
        adapter: Any = TypeAdapter(list[parameter.annotation], config=config)  # type: ignore[name-defined]
        try:
            return adapter.validate_python([value])[0]
        except ValidationError as error:
            raise FusionError(
                f"Option {parameter.name!r} of {self} is {value!r}. {error.errors()[0]['msg']}."
            ) from None


def _content_hash(path: Path) -> str:
    if path.is_file():
        facts = path.stat()
        return _file_hash(path.resolve(), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    inside = [(one.name, _content_hash(one)) for one in sorted(path.glob("[!.]*"))]
    return xxhash.xxh3_64_hexdigest(repr(inside).encode())


@cache
def _file_hash(path: Path, *stamp: int) -> str:
    """Kept until the file is written again, since a study plans each of its runs."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
