"""What a task supplies, so that the trainer, predictor, study and report never ask which it is.

Importing a task does not import PyTorch, which an export and `fusion inspect` do without.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from fusion.data.selection import Selection
from fusion.data.view import View
from fusion.recipe.schema import Recipe
from fusion.recipe.steps import steps_for
from fusion.store.reader import Store
from fusion.tasks.drawing import Drawing
from fusion.tasks.maps import MapDrawing, MapResult, whole_map
from fusion.tasks.outputs import Backend, Examples, Strip
from fusion.tasks.result import Request, Result
from fusion.tasks.scores import Scores
from registry import FusionError, Modality

if TYPE_CHECKING:
    from torch import nn
    from torchmetrics import Metric

    from fusion.data.crops import Crops
    from fusion.model.network import Network
    from registry import Geometric


class Learner(Protocol):
    """Something trained, a network or not, as scoring and reports see it."""

    @property
    def task(self) -> "Task": ...

    @property
    def engine(self) -> Backend: ...


@dataclass(eq=False)
class Task(ABC):
    """What is learned, and how it is scored and shown.

    A subclass supplies `truth`, `output_layer`, `loss` and `metrics`. The rest suits answers that
    are float32 (outputs, rows, columns) maps, with NaN where nothing is known. The further fields
    of a subclass that is a dataclass are its `task_options`.

    Args:
        classes: The names of the classes, which may be none.
        recipe: The run's settings.
        chosen: What the validation scores decided, such as a threshold.
    """

    classes: tuple[str, ...]
    recipe: Recipe = field(default_factory=Recipe)
    chosen: Mapping[str, float] = field(default_factory=dict)

    supplied: ClassVar = ("recipe", "chosen")
    keys: ClassVar[tuple[str, ...]] = ()
    """Those it uses of the recipe keys that only some tasks do. The others are refused."""
    scores_type: ClassVar[type[Scores]] = Scores
    """Only the built-in tasks have fields of their own, so scores are read without plug-ins."""
    result_type: ClassVar[type[Result]] = MapResult
    is_dense: ClassVar[bool] = True
    """The network's output is stretched to the grid, instead of staying in the decoder's cells."""
    is_tiled: ClassVar[bool] = True
    """The network runs over whole samples, and not on patches that the task cuts."""
    is_tested: ClassVar[bool] = True
    """A finished run is scored on the test samples."""

    @abstractmethod
    def truth(self, selection: Selection, sample: str, drawn_on: str | None = None) -> Any:
        """The right answer for a sample. `drawn_on` names a modality whose own labels are meant."""

    @abstractmethod
    def output_layer(self, channels: int) -> "nn.Module":
        """The network's last layer, which takes a map with this many channels."""

    @abstractmethod
    def loss(self, counts: Sequence[int]) -> "nn.Module":
        """A module of outputs and the crops' labels. `counts` are the labels', by class."""

    @abstractmethod
    def metrics(self) -> dict[str, "Metric"]:
        """New torchmetrics metrics, by the names of their scores. The first decides."""

    # Before training

    @staticmethod
    def classes_in(store: Store, recipe: Recipe) -> tuple[str, ...]:
        """The classes that a run on this store tells apart."""
        return ()

    def settings(self, selection: Selection) -> dict[str, Any]:
        """Overrides for what the recipe leaves to the data. Refuse here what cannot be learned."""
        return {}

    def usual_steps(self, selection: Selection) -> float:
        """The steps on a CPU, if the recipe has none. Eight times the pixels earn twice as many."""
        pixels = sum(int(selection.valid(sample).sum()) for sample in selection.boards("train"))
        return steps_for(pixels)

    def crops(self, selection: Selection, geometry: Sequence["Geometric"], cell: int) -> "Crops":
        """Training batches by step. `cell` is the side, in pixels, that one output stands for."""
        from fusion.tasks.crops import MapCrops

        return MapCrops(selection, self.recipe, geometry, self.truth)

    def examples(self, selection: Selection) -> Iterator[Examples]:
        """What a classical model is fitted to, in a task whose `keys` allow one."""
        raise NotImplementedError

    # With a trained model

    def decide(self, strips: Iterable[Strip]) -> Any:
        """A sample's answer from the model's output."""
        return whole_map(strips)

    def answer(
        self, learner: Learner, selection: Selection, sample: str, view: View | None = None
    ) -> Any:
        """The prediction for a stored sample, or for `view` in its place."""
        view = view or selection.view(sample)
        return self.decide(learner.engine.strips(view, self.recipe.predict))

    def predict(self, request: Request) -> Result:
        """The result for a new sample, as `fusion predict` saves it."""
        return MapResult(request.sample, self.decide(request.strips()), self.drawing)

    @property
    def drawing(self) -> Drawing:
        """How answers are shown."""
        return MapDrawing()

    # What follows from the above

    def network(self, modalities: Mapping[str, Modality], download: bool = True) -> "Network":
        """The recipe's untrained network. Without `download`, it has no pretrained weights."""
        from fusion.model.network import Network

        config = self.recipe.model
        if config.family != "network":
            raise FusionError("This needs a network, and the recipe's is a classical model.")
        config = config if download else config.model_copy(update={"pretrained": False})
        return Network(modalities, config, self.output_layer, self.is_dense)

    @cached_property
    def headline(self) -> str:
        """The score that picks checkpoints and decides studies."""
        return self.recipe.train.monitor or next(iter(self.scores_type.overall or self.metrics()))

    @property
    def headline_name(self) -> str:
        """The headline score's name in a table."""
        return self.scores_type.overall.get(self.headline, self.headline)
