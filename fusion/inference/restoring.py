"""A finished run, ready to predict."""

from typing import TYPE_CHECKING

from fusion.inference.labeller import Labeller
from fusion.model.hardware import choose_hardware
from fusion.runs.record import Run
from fusion.runs.restoring import edited_plugins, read_weights, restore_network
from fusion.runs.restoring import signature as signature

if TYPE_CHECKING:
    from fusion.inference.backends.scikit_learn import ClassicalLabeller


def restore(run: Run, accelerator: str | None = None) -> "Labeller | ClassicalLabeller":
    """A run's trained model.

    Args:
        run: A finished run. Its plug-ins must be loaded.
        accelerator: By default the CPU if the run's recipe asked for it, and else the best device.
    """
    recipe = run.recipe
    if recipe.model.classical:
        from fusion.inference.backends.scikit_learn import restore_classical

        moments = {name: values.numpy() for name, values in read_weights(run).items()}
        return restore_classical(run, moments, edited_plugins(run))

    usual = "cpu" if recipe.train.accelerator == "cpu" else "auto"
    hardware = choose_hardware(accelerator or usual, recipe.train.precision)
    network = restore_network(run).to(hardware.device)
    return Labeller(network, run.record.task, recipe.predict, hardware, is_trained=True)
