"""What a task supplies, so that the trainer, predictor, study and report never ask which it is.

Importing a task does not import PyTorch, which an export and `fusion inspect` do without.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from fusion.recipe.schema import Recipe
from fusion.tasks.drawing import Drawing
from fusion.tasks.outputs import Backend, Strip
from fusion.tasks.result import Request, Result
from fusion.tasks.scores import Scores
from registry import Modality

if TYPE_CHECKING:
    from torch import nn
    from torchmetrics import Metric

    from fusion.data.crops import Crops
    from fusion.data.selection import Selection
    from fusion.data.view import View
    from fusion.model.network import Network
    from fusion.store.reader import Store
    from registry import Geometric


Answer = TypeVar("Answer")
"""What is said of one board, be it the truth or a prediction."""


class Examples(NamedTuple):
    """(n, side, side, channels) kept values by modality, their gains, and a label for each."""

    windows: Mapping[str, np.ndarray]
    gains: Mapping[str, float]
    labels: np.ndarray


class Learner(Protocol):
    """Something trained, a network or not, as scoring and reports see it."""

    @property
    def task(self) -> "Task": ...

    @property
    def engine(self) -> Backend: ...

    def labels(self, view: "View") -> Any:
        """The task's answer for a board."""


class Task(ABC, Generic[Answer]):
    scores_type: ClassVar[type[Scores]]
    result_type: ClassVar[type[Result]]
    is_dense: ClassVar[bool] = False
    """The network's output is stretched to the grid, instead of staying in the decoder's cells."""
    is_tiled: ClassVar[bool] = True
    """The network runs over whole boards, and not on patches that the task cuts."""

    def __init__(
        self,
        classes: Sequence[str],
        recipe: Recipe | None = None,
        chosen: Mapping[str, float] | None = None,
    ) -> None:
        """Without a recipe a task can only score. `chosen` is what `choices` once returned."""
        self.classes = tuple(classes)
        self.recipe = recipe or Recipe()
        self.chosen = dict(chosen or {})

    # Targets

    @staticmethod
    @abstractmethod
    def classes_in(store: "Store", recipe: Recipe) -> tuple[str, ...]: ...

    @abstractmethod
    def truth(self, selection: "Selection", board: str, drawn_on: str | None = None) -> Answer: ...

    def settings(self, selection: "Selection") -> dict[str, Any]:
        """Overrides for what the recipe leaves to the training boards."""
        return {}

    @abstractmethod
    def usual_steps(self, selection: "Selection") -> float:
        """How long to train on a CPU when the recipe does not say."""

    # A network

    def network(self, modalities: Mapping[str, Modality], download: bool = True) -> "Network":
        from fusion.model.network import Network

        config = self.recipe.model
        config = config if download else config.model_copy(update={"pretrained": False})
        return Network(modalities, config, self.output_layer, self.is_dense)

    @abstractmethod
    def output_layer(self, channels: int) -> "nn.Module": ...

    @abstractmethod
    def crops(self, selection: "Selection", geometry: Sequence["Geometric"], cell: int) -> "Crops":
        """Training batches by step, whose labels are what `loss` takes."""

    @abstractmethod
    def loss(self, counts: Sequence[int]) -> "nn.Module":
        """A module of logits and labels. `counts` are the crops', by class."""

    def decide(self, strips: Iterable[Strip]) -> Answer:
        """A board's answer from its logits. Only a task that `is_tiled` has one."""
        raise NotImplementedError

    @abstractmethod
    def predict(self, request: Request) -> Result:
        """The result for a new sample, as `fusion predict` saves it."""

    # A classical model

    def examples(self, selection: "Selection") -> Iterator[Examples]:
        """What to fit features to. Recipes allow it only for the tasks that have it."""
        raise NotImplementedError

    # Scores

    def answer(
        self, learner: Learner, selection: "Selection", board: str, view: "View | None" = None
    ) -> Answer:
        """A prediction for a stored board, or for `view` in its place.

        A task that is told where to look takes that from `selection`.
        """
        return learner.labels(view or selection.view(board))

    @abstractmethod
    def metrics(self) -> dict[str, "Metric"]:
        """The task's own torchmetrics metrics, by the names that their scores get."""

    @property
    def headline(self) -> str:
        """The score that picks checkpoints and decides studies."""
        return self.recipe.train.monitor or next(iter(self.scores_type.overall))

    @property
    def headline_name(self) -> str:
        """The headline score's name in a table."""
        return self.scores_type.overall.get(self.headline, self.headline)

    @property
    @abstractmethod
    def drawing(self) -> Drawing:
        """How the task's answers are shown."""
