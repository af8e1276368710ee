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
    """The plug-ins of one kind, by name. Built-in and installed ones load on first use.

    Args:
        kind: What one of them is called.
        package: The package that holds the built-in ones, if there are any.
        library: A library's module and a base class in it. That module's public subclasses can be
            named without being registered, in upper or lower case.
    """

    def __init__(
        self, kind: str, package: str | None, library: tuple[str, str] | None = None
    ) -> None:
        self.kind = kind
        self._package, self._library = package, library
        self._plugins: dict[str, Plugin] = {}

    def register(self, name: str) -> Callable[[Factory], Factory]:
        """A class decorator that names a plug-in of its kind, so that recipes can use it.

        Args:
            name: A name that no plug-in of this kind has yet.
        """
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
        if name not in plugins and self._library:
            classes = _library_classes(*self._library)
            plugins = {key: Plugin(self.kind, key, own) for key, own in classes.items()} | plugins
            name = {key.lower(): key for key in plugins}.get(name.lower(), name)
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
def _library_classes(module: str, base: str) -> dict[str, type]:
    members = vars(importlib.import_module(module))
    return {
        name: own
        for name, own in members.items()
        if isinstance(own, type) and members[base] in own.__mro__[1:] and not name.startswith("_")
    }


@cache
def _load_built_ins(package: str | None) -> None:
    if package is None:
        return
    folders = getattr(importlib.import_module(package), "__path__", [])
    for module in pkgutil.iter_modules(folders):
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
# A task needs stores and crops, so the built-in ones lie with the engine.
TASKS = Catalogue("task", "fusion.tasks.catalogue")
FEATURES = Catalogue("feature", "registry.features")
OPTIMISERS = Catalogue("optimiser", "registry.optimisers", ("torch.optim", "Optimizer"))
SCHEDULES = Catalogue("schedule", "registry.schedules", ("torch.optim.lr_scheduler", "LRScheduler"))
CALLBACKS = Catalogue("callback", None, ("lightning.pytorch.callbacks", "Callback"))
LOGGERS = Catalogue("logger", None, ("lightning.pytorch.loggers", "Logger"))
READERS = Catalogue("reader", "fusion.io.readers")
ALIGNERS = Catalogue("aligner", None)
CATALOGUES = {
    catalogue.kind: catalogue
    for catalogue in (
        ENCODERS,
        FUSIONS,
        DECODERS,
        MODELS,
        LOSSES,
        AUGMENTATIONS,
        METRICS,
        FEATURES,
        READERS,
        TASKS,
        OPTIMISERS,
        SCHEDULES,
        CALLBACKS,
        LOGGERS,
        ALIGNERS,
    )
}

register_encoder = ENCODERS.register
register_fusion = FUSIONS.register
register_decoder = DECODERS.register
register_model = MODELS.register
register_loss = LOSSES.register
register_augmentation = AUGMENTATIONS.register
register_metric = METRICS.register
register_task = TASKS.register
register_feature = FEATURES.register
register_reader = READERS.register
register_optimiser = OPTIMISERS.register
register_schedule = SCHEDULES.register
register_callback = CALLBACKS.register
register_logger = LOGGERS.register
register_aligner = ALIGNERS.register
