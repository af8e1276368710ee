"""A network with its task and tiling: from a scene to labels. Scoring and prediction share it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fusion.data.view import View
from fusion.inference.backends.pytorch import FoldedNetwork, WholeNetwork
from fusion.model.hardware import Hardware
from fusion.model.network import Network
from fusion.recipe.schema import PredictConfig
from fusion.tasks.outputs import Strip
from fusion.tasks.task import Task


@dataclass(frozen=True)
class Labeller:
    network: Network
    task: Task
    tiling: PredictConfig
    hardware: Hardware
    is_trained: bool = False
    """The weights will not change, so the network may be measured and rearranged for speed."""

    @cached_property
    def engine(self) -> WholeNetwork:
        if self.is_trained and self.task.is_tiled and self.hardware.device.type == "cpu":
            return FoldedNetwork(self.network, self.hardware)
        return WholeNetwork(self.network, self.hardware, self.is_trained)

    def labels(self, view: View) -> Any:
        """The task's answer: a label for each pixel, or boxes."""
        return self.task.decide(self.strips(view))

    def strips(self, view: View) -> Iterator[Strip]:
        return self.engine.strips(view, self.tiling)
