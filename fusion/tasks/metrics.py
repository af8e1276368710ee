"""The one scoring harness, for validation, test, studies and several processes.

Every metric keeps a small summary of each sample. So folds can be pooled, and a study can leave
samples out, without predicting anything again.
"""

import base64
import io
import math
import warnings
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import torch
from torch import distributed
from torchmetrics import Metric, MetricCollection

from fusion.tasks.scores import Scores
from fusion.tasks.task import Task
from registry.catalogue import METRICS
from registry.errors import FusionError, blame, unknown
from registry.pooling import State, check_pooling, pooled_value, state_after

RESERVED_NAMES = ("run", "split", "simulated", "caveat", "loss", "step", "steps", "seconds", "seed")
"""Other entries of metrics.json, history.csv and a study's tables."""


class SampleMetric(Metric):
    """A metric whose state is a summary of each sample, and whose value is a `Scores`."""

    full_state_update = False
    summaries: list[tuple[str, Any]]

    def __init__(self) -> None:
        # Summaries are not tensors, so `gathered` takes the place of torchmetrics' own syncing.
        super().__init__(sync_on_compute=False)
        self.add_state("summaries", [])

    def update(self, sample: str, predicted: Any, truth: Any) -> None:
        self.summaries.append((sample, self.summarise(predicted, truth)))

    def compute(self) -> Scores:
        return self.score(self.gathered())

    @abstractmethod
    def summarise(self, predicted: Any, truth: Any) -> Any:
        """All that `score` needs of one sample."""

    @abstractmethod
    def score(self, summaries: Mapping[str, Any]) -> Scores:
        """The scores of these samples together."""

    def stored(self, scores: Scores) -> Mapping[str, Any]:
        """The summaries that `scores` were computed from."""
        return scores.per_board

    def resampled(self, name: str, summaries: Sequence[Any], counts: np.ndarray) -> np.ndarray:
        """The score `name` for each row of `counts`, which says how often each sample counts."""
        values = np.full(len(counts), np.nan)
        for row, own in enumerate(counts):
            chosen = {str(place): summary for place, summary in enumerate(_taken(summaries, own))}
            with suppress(FusionError):  # These samples hold nothing to score.
                values[row] = getattr(self.score(chosen), name)
        return values

    def tensors(self, predicted: Any, truth: Any) -> tuple[Any, Any] | None:
        """What a further metric is updated with. None if the sample has nothing to score.

        Of two maps, by default the pixels that both know, as (pixels,) or (pixels, outputs).
        """
        if not isinstance(truth, np.ndarray):
            return predicted, truth
        if np.shape(predicted) != truth.shape:
            raise FusionError(
                f"The task predicts {np.shape(predicted)} values, but its truth has {truth.shape}."
            )
        known = (np.isfinite(predicted) & np.isfinite(truth)).all(0)
        if not known.any():
            return None
        first, second = (torch.tensor(own[:, known].T).squeeze(1) for own in (predicted, truth))
        return first, second

    def gathered(self) -> dict[str, Any]:
        """The summaries of all processes. A sample that several of them scored counts once."""
        if not distributed.is_initialized():
            return dict(self.summaries)
        shares: list[Any] = [None] * distributed.get_world_size()
        distributed.all_gather_object(shares, self.summaries)
        return dict(filter(None, chain.from_iterable(zip_longest(*shares))))


class StateMetric(SampleMetric):
    """Any torchmetrics metric that gives one number. A sample's summary is its state.

    Args:
        name: The score's name.
        build: Makes the metric. A report that only reads the score never calls it.
    """

    def __init__(self, name: str, build: Callable[[], Metric]) -> None:
        super().__init__()
        self.name, self.fresh = name, cache(build)
        self._first_inputs: list[tuple] | None = []

    def summarise(self, predicted: Any, truth: Any) -> State | None:
        if truth is None:
            return None
        metric = self.fresh()
        with self._blamed():
            self._check_once((predicted, truth))
            return state_after(metric, predicted, truth)

    def score(self, summaries: Mapping[str, State | None]) -> Scores:
        metric = self.fresh().clone()
        with self._blamed():
            value = pooled_value(metric, [*filter(None, summaries.values())])
        return Scores.model_validate(
            {
                self.name: value if math.isfinite(value) else None,
                "per_board": {sample: {} for sample in summaries},
                "metric_states": {self.name: _encoded(summaries)},
            }
        )

    def stored(self, scores: Scores) -> Mapping[str, Any]:
        if self.name not in scores.metric_states:
            raise FusionError(
                f"A run was not scored with {self.name!r}. Add it to every variant's train.metrics."
            )
        return _decoded(scores.metric_states[self.name])

    def resampled(self, name: str, summaries: Sequence[Any], counts: np.ndarray) -> np.ndarray:
        metric, values = self.fresh().clone(), np.full(len(counts), np.nan)
        for row, own in enumerate(counts):
            with suppress(ValueError, ZeroDivisionError, RuntimeError):  # Undefined on so few.
                values[row] = pooled_value(metric, [*filter(None, _taken(summaries, own))])
        return values

    def _check_once(self, inputs: tuple) -> None:
        """The first two samples show whether the metric can be pooled from states."""
        if self._first_inputs is None:
            return
        self._first_inputs.append(inputs)
        if len(self._first_inputs) == 2:
            check_pooling(self.fresh(), self._first_inputs)
            self._first_inputs = None

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = error if isinstance(error, FusionError) else blame(error)
            raise FusionError(f"The metric {self.name!r} failed. {cause}") from error


class SampleMetrics(MetricCollection):
    """A task's own metrics and those of `train.metrics`, as one collection.

    Args:
        task: What is scored. Its recipe names the further metrics.
    """

    def __init__(self, task: Task) -> None:
        members: dict[str, Any] = {
            name: own if isinstance(own, SampleMetric) else StateMetric(name, own.clone)
            for name, own in task.metrics().items()
        }
        for spec in task.recipe.train.metrics:
            build = partial(_registered, spec.name, task.classes, spec.options)
            members[spec.name] = StateMetric(spec.name, build)
        # A module's keys may not be its own attributes' names, which a metric's name may be.
        super().__init__({str(i): m for i, m in enumerate(members.values())}, compute_groups=False)
        self._members: dict[str, SampleMetric] = members
        self._scores_type = task.scores_type

    def update(self, sample: str, predicted: Any, truth: Any) -> None:  # type: ignore[override]
        """Count one sample, given by its name and the task's answers."""
        tensors = None
        for metric in self._members.values():
            if isinstance(metric, StateMetric):
                tensors = tensors or self._main().tensors(predicted, truth) or (None, None)
                metric.update(sample, *tensors)
            else:
                metric.update(sample, predicted, truth)

    def compute(self) -> Any:
        """The `Scores` of all samples. In a distributed run, every process must call it."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*called before the ``update``")  # An idle process.
            values = super().compute()
        return _joined([values[str(place)] for place in range(len(values))])

    def pooled(self, parts: Sequence[Scores]) -> Scores:
        """One score from those of separate samples, as of several folds."""
        if len(parts) == 1:
            return parts[0]
        return _joined(
            [
                metric.score({s: own for part in parts for s, own in metric.stored(part).items()})
                for name, metric in self._members.items()
                if metric is self._main() or all(name in part.metric_states for part in parts)
            ]
        )

    def resampled(
        self, scores: Scores, name: str, samples: Sequence[str], counts: np.ndarray
    ) -> np.ndarray:
        """One score of many selections of samples. It is NaN where it is undefined.

        Args:
            scores: The scores of all samples.
            name: Which of `scores.figures()`.
            samples: The samples that the columns of `counts` stand for.
            counts: (selections, samples) whole numbers: how often each sample counts.
        """
        metric = self._main() if name in self._scores_type.overall else self._members[name]
        summaries = metric.stored(scores)
        with warnings.catch_warnings(action="ignore"):
            return metric.resampled(name, [summaries[sample] for sample in samples], counts)

    def higher_is_better(self, name: str) -> bool:
        """Which way the score `name` improves."""
        if name in self._scores_type.overall:
            return name not in self._scores_type.lower_is_better
        return _direction(name, self._members[name].fresh())  # type: ignore[operator]

    def _main(self) -> SampleMetric:
        return next(iter(self._members.values()))


def metric_settings(task: Task) -> dict[str, Any]:
    """Check a recipe's metrics before anything is trained. Gives the overrides that they need."""
    train = task.recipe.train
    if not train.metrics and not train.monitor:
        return {}
    own = [*task.scores_type.overall] or [*task.metrics()]
    specs = [spec.model_dump() for spec in train.metrics]
    names = [spec.name for spec in train.metrics]
    if train.monitor and train.monitor not in (*own, *names):
        if train.monitor not in METRICS.all():
            raise unknown("score for train.monitor", train.monitor, [*own, *METRICS.all()])
        specs.append({"name": train.monitor})
        names.append(train.monitor)

    taken = {*own, *task.scores_type.model_fields, *dir(task.scores_type), *RESERVED_NAMES}
    for name, spec in zip(names, specs, strict=True):
        if name in taken:
            raise FusionError(f"train.metrics: the results already have an entry named {name!r}.")
        taken.add(name)
        options = {key: value for key, value in spec.items() if key != "name"}
        metric = _registered(name, task.classes, options)
        if name == train.monitor:
            _direction(name, metric)
    return {"train.metrics": specs}


def _direction(name: str, metric: Metric) -> bool:
    if metric.higher_is_better is None:
        raise FusionError(f"To decide anything, the metric {name!r} must set higher_is_better.")
    return metric.higher_is_better


def _registered(name: str, classes: Sequence[str], options: Mapping[str, Any]) -> Metric:
    metric = METRICS[name].build(list(classes), options)
    if not isinstance(metric, Metric):
        raise FusionError(f"The metric {name!r} must be a torchmetrics.Metric.")
    return metric


def _joined(parts: Sequence[Scores]) -> Scores:
    values = {name: value for part in parts for name, value in (part.model_extra or {}).items()}
    states = {name: state for part in parts for name, state in part.metric_states.items()}
    return parts[0].model_copy(update={**values, "metric_states": states})


def _taken(summaries: Sequence[Any], counts: np.ndarray) -> list[Any]:
    return [own for own, count in zip(summaries, counts, strict=True) for _ in range(int(count))]


def _encoded(states: Mapping[str, State | None]) -> str:
    content = io.BytesIO()
    torch.save(dict(states), content)
    return base64.b64encode(zlib.compress(content.getvalue(), 1)).decode()


@lru_cache(maxsize=32)
def _decoded(text: str) -> dict[str, State | None]:
    return torch.load(io.BytesIO(zlib.decompress(base64.b64decode(text))), weights_only=True)
