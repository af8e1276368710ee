"""A PyTorch network as a trained model."""

from dataclasses import dataclass
from functools import cached_property

from fusion.inference.backends.pytorch import FoldedNetwork, WholeNetwork
from fusion.inference.model import TrainedModel
from fusion.model.hardware import Hardware, choose_hardware
from fusion.model.network import Network
from fusion.runs.record import Run
from fusion.runs.restoring import restore_network
from fusion.tasks.task import Task


@dataclass(frozen=True)
class NetworkModel(TrainedModel):
    """A network on its device.

    Args:
        network: The module.
        task: Turns its output into answers.
        hardware: Its device and precision.
        is_trained: The weights will not change, so it may be measured and rearranged for speed.
    """

    network: Network
    task: Task
    hardware: Hardware
    is_trained: bool = False

    @cached_property
    def engine(self) -> WholeNetwork:  # type: ignore[override]
        if self.is_trained and self.task.is_tiled and self.hardware.device.type == "cpu":
            return FoldedNetwork(self.network, self.hardware)
        return WholeNetwork(self.network, self.hardware, self.is_trained)


def restore(run: Run, accelerator: str) -> NetworkModel:
    """A finished run's network, on the device that `accelerator` names."""
    hardware = choose_hardware(accelerator, run.recipe.train.precision)
    network = restore_network(run).to(hardware.device)
    return NetworkModel(network, run.record.task, hardware, is_trained=True)
