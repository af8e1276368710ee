"""One registered class: its options, its purpose and how to build it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from registry.errors import FusionError, blame, unknown

REQUIRED = inspect.Parameter.empty
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Plugin:
    kind: str
    name: str
    factory: Callable[..., Any]
    fingerprinter: Callable[[], str] = str

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"

    @property
    def fingerprint(self) -> str:
        return self.fingerprinter()

    @property
    def purpose(self) -> str:
        return (self.factory.__doc__ or "").strip().partition("\n")[0]

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The constructor's arguments after the first, which the engine supplies."""
        _, *rest = inspect.signature(self.factory, eval_str=True).parameters.values()
        return {parameter.name: parameter for parameter in rest if parameter.kind not in _VARIADIC}

    @property
    def options(self) -> dict[str, inspect.Parameter]:
        """The parameters that a recipe may set."""
        supplied = getattr(self.factory, "supplied", ())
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
        try:
            return self.factory(first, **arguments)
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
