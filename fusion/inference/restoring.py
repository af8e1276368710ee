"""A finished run, ready to predict."""

from importlib import import_module

from fusion.inference.model import TrainedModel
from fusion.runs.record import Run

FAMILIES = {
    "network": "fusion.inference.network_model",
    "classical": "fusion.inference.backends.scikit_learn",
}
"""The module whose `restore` opens each family's runs. Each takes seconds to import."""


def restore(run: Run, accelerator: str | None = None) -> TrainedModel:
    """A run's trained model.

    Args:
        run: A finished run. Its plug-ins must be loaded.
        accelerator: By default the CPU if the run's recipe asked for it, and else the best device.
    """
    usual = "cpu" if run.recipe.train.accelerator == "cpu" else "auto"
    return import_module(FAMILIES[run.recipe.model.family]).restore(run, accelerator or usual)
