"""The registered plug-ins of each kind, and the decorators that add to them."""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from typing import Any, TypeVar

from registry.errors import FusionError, blame, unknown
from registry.plugin import Plugin
from registry.sources import Code, is_own

ENTRY_POINT_GROUP = "pcb_fusion.plugins"

Factory = TypeVar("Factory", bound=Callable[..., Any])


class Catalogue:
    """The plug-ins of one kind, by name. Built-in and installed ones load on first use."""

    def __init__(self, kind: str, package: str) -> None:
        self.kind = kind
        self._package = package
        self._plugins: dict[str, Plugin] = {}

    def register(self, name: str) -> Callable[[Factory], Factory]:
        if not isinstance(name, str):
            raise FusionError(f'Give the decorator a name: @register_{self.kind}("my_name").')

        def add(factory: Factory) -> Factory:
            # A built-in may be a library's class, so what counts is who registers it.
            built_in = sys._getframe(1).f_globals.get("__name__", "").startswith("registry.")
            built_in = built_in or is_own(factory.__module__)
            if not built_in:
                _load_built_ins(self._package)
            if (taken := self._plugins.get(name)) and not _is_rerun_cell(taken.factory, factory):
                raise FusionError(
                    f"The {taken} is already registered, by {taken.factory.__module__}."
                    f"{taken.factory.__qualname__}. Choose another name."
                )
            code = None if built_in else Code(factory)
            self._plugins[name] = Plugin(self.kind, name, factory, code)
            return factory

        return add

    def all(self) -> dict[str, Plugin]:
        _load_built_ins(self._package)
        _load_installed()
        return dict(sorted(self._plugins.items()))

    def __getitem__(self, name: str) -> Plugin:
        plugins = self.all()
        if name not in plugins:
            raise FusionError(
                f"{unknown(self.kind, name, plugins)} "
                "`fusion list` describes them, and --plugin FILE adds your own."
            )
        return plugins[name]

    def forget(self, module: str) -> None:
        """Drop what a module registered, before it is loaded again."""
        self._plugins = {
            name: plugin
            for name, plugin in self._plugins.items()
            if plugin.factory.__module__ != module
        }


def _is_rerun_cell(old: Callable[..., Any], new: Callable[..., Any]) -> bool:
    in_notebook = "ipykernel" in sys.modules and new.__module__ == old.__module__ == "__main__"
    return in_notebook and new.__qualname__ == old.__qualname__


@cache
def _load_built_ins(package: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")


@cache
def _load_installed() -> None:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:
            raise FusionError(
                f"The installed plug-in {entry.value!r} failed to load. {blame(error)}. "
                "Mend or uninstall its package."
            ) from error


ENCODERS = Catalogue("encoder", "registry.encoders")
FUSIONS = Catalogue("fusion", "registry.heads")
DECODERS = Catalogue("decoder", "registry.decoders")
MODELS = Catalogue("model", "registry.models")
LOSSES = Catalogue("loss", "registry.losses")
AUGMENTATIONS = Catalogue("augmentation", "registry.augmentations")
METRICS = Catalogue("metric", "registry.metrics")
FEATURES = Catalogue("feature", "registry.features")
CATALOGUES = {
    catalogue.kind: catalogue
    for catalogue in (ENCODERS, FUSIONS, DECODERS, MODELS, LOSSES, AUGMENTATIONS, METRICS, FEATURES)
}

register_encoder = ENCODERS.register
register_fusion = FUSIONS.register
register_decoder = DECODERS.register
register_model = MODELS.register
register_loss = LOSSES.register
register_augmentation = AUGMENTATIONS.register
register_metric = METRICS.register
register_feature = FEATURES.register
