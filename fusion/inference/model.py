"""A trained model with its task, be it PyTorch's, scikit-learn's or an ONNX file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fusion.data.selection import Selection
from fusion.data.view import View
from fusion.inference.engine import Engine
from fusion.tasks.outputs import Strip
from fusion.tasks.scores import Scores
from fusion.tasks.task import Task

if TYPE_CHECKING:
    from fusion.tasks.metrics import SampleMetrics


class TrainedModel:
    """All that scoring, probes, reports and prediction know of a model.

    Args:
        task: Turns the model's output into answers.
        engine: Runs the model.
    """

    def __init__(self, task: Task, engine: Engine) -> None:
        self.task, self.engine = task, engine

    def strips(self, view: View) -> Iterator[Strip]:
        """The output for a whole sample, from top to bottom."""
        return self.engine.strips(view, self.task.recipe.predict)

    def labels(self, view: View) -> Any:
        """The task's answer for a whole sample, such as a class for each pixel."""
        return self.task.decide(self.strips(view))

    def score(
        self,
        selection: Selection,
        samples: Sequence[str],
        label_grids: Sequence[str | None] = (None,),
        view_of: Callable[[str], View] | None = None,
    ) -> list[Scores]:
        """Predict stored samples once, and score them against each grid's labels.

        Args:
            selection: The store, as the model's recipe sees it.
            samples: Their names.
            label_grids: The modalities on which the labels were drawn. None is the usual one.
            view_of: Gives what the model is shown in place of a sample, as a probe does.
        """
        from fusion.tasks.metrics import SampleMetrics  # An export predicts without PyTorch.

        metrics = {grid: SampleMetrics(self.task) for grid in label_grids}
        for sample in samples:
            self.update(metrics, selection, sample, view_of(sample) if view_of else None)
        return [own.compute() for own in metrics.values()]

    def update(
        self,
        metrics: Mapping[str | None, "SampleMetrics"],
        selection: Selection,
        sample: str,
        view: View | None = None,
    ) -> None:
        """Predict one sample, and count it in the metrics of each label grid."""
        predicted = self.task.answer(self, selection, sample, view)
        for region in selection.regions(sample):
            for grid, own in metrics.items():
                own.update(region, predicted, self.task.truth(selection, region, grid))
