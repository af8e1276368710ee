"""Score the network on whole validation samples, with the harness that `evaluate` uses."""

import math
from typing import NamedTuple

from fusion.data.selection import Selection
from fusion.inference.network_model import NetworkModel
from fusion.tasks.metrics import SampleMetrics


class Validated(NamedTuple):
    """One validation's scores by their logged names, and what the task chose from them."""

    figures: dict[str, float]
    chosen: dict[str, float]


class Validator:
    """Collects one validation at a time. In a distributed run, all processes get its result.

    Args:
        model: The network that is being trained, with its task.
        selection: The run's samples.
    """

    def __init__(self, model: NetworkModel, selection: Selection) -> None:
        self.model, self.selection = model, selection
        self.metrics = SampleMetrics(model.task)

    @property
    def monitor(self) -> str:
        """The logged name of the score that picks the weights."""
        return f"val_{self.model.task.headline}"

    @property
    def mode(self) -> str:
        """Lightning's word for the direction in which that score improves."""
        return "max" if self.metrics.higher_is_better(self.model.task.headline) else "min"

    def update(self, sample: str) -> None:
        """Predict one sample, and compare that with its truth."""
        self.model.update({None: self.metrics}, self.selection, sample)

    def finish(self) -> Validated:
        """The scores of the samples so far, which are then forgotten."""
        if not self.selection.splits["val"]:
            return Validated({}, {})
        scores = self.metrics.compute()
        self.metrics.reset()

        figures = scores.figures()
        # The first of the scores by class is the most telling one.
        for metric, by_class in [*scores.class_figures().items()][:1]:
            figures |= {f"{metric}/{name}": value for name, value in by_class.items()}
        named = {f"val_{key}": math.nan if own is None else own for key, own in figures.items()}
        return Validated(named, scores.choices())
