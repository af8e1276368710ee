"""What a search may vary, and how long it goes on. docs/tuning.md explains every key."""

from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fusion.recipe.schema import Recipe, Section
from registry import FusionError

MAX_TRIALS = 1000
FIXED = (
    "task",
    "classes",
    "seed",
    "train.monitor",
    "train.metrics",
    *(f"data.{key}" for key in ("split", "labels", "folds", "grid", "per_class", "draw")),
    *(f"data.{key}" for key in ("validation", "margin", "paired", "belt")),
)
"""They decide what is scored, so trials that differ in them could not be compared."""


class Range(Section):
    """Numbers from `low` to `high`. With `log`, each factor of ten is as likely as another."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 with `log: true`.")
        return self


Space = dict[str, Range | Annotated[list[Any], Field(min_length=2)]]
"""By a recipe's dotted key, a range or a list of choices."""

CLASSICAL_SPACES: dict[str, Space] = {
    "tree": {"min_samples_leaf": Range(low=1, high=50, log=True)},
    "forest": {
        "min_samples_leaf": Range(low=1, high=20, log=True),
        "max_features": Range(low=0.03, high=0.6, log=True),
    },
    "knn": {"n_neighbors": Range(low=1, high=30, log=True), "weights": ["uniform", "distance"]},
    "logistic": {"C": Range(low=0.001, high=100.0, log=True)},
    "svm": {"C": Range(low=0.1, high=1e4, log=True), "gamma": Range(low=1e-4, high=1.0, log=True)},
    "nystroem_svm": {
        "C": Range(low=0.01, high=100.0, log=True),
        "gamma": Range(low=1e-4, high=1.0, log=True),
    },
}


class TuneConfig(Section):
    """The `tune` section of a study, and the options of `fusion tune`."""

    trials: int = Field(20, ge=2, le=MAX_TRIALS)
    batch: int = Field(4, ge=1, le=MAX_TRIALS)
    prune: bool = True
    space: Space = Field({})
    variants: dict[str, Space] = Field({})


def usual_space(recipe: Recipe) -> Space:
    """What matters most to any network, around a fitted recipe's own rate, or to its estimator."""
    if spec := recipe.model.classical:
        own = CLASSICAL_SPACES.get(spec.name, {})
        return {f"model.classical.{option}": values for option, values in own.items()}
    rate = recipe.train.rate
    return {
        "train.rate": Range(low=rate / 5, high=rate * 5, log=True),
        "train.weight_decay": Range(low=0.005, high=0.5, log=True),
    }


def checked_space(space: Space, recipe: Recipe) -> Space:
    """The space, with each range over whole numbers only if the recipe has no fraction there."""
    if not space:
        raise FusionError("There is nothing to search. Name a key of the recipe, with its range.")
    checked: Space = {}
    for key, values in space.items():
        for fixed in FIXED:
            if f"{key}.".startswith(f"{fixed}.") or fixed.startswith(f"{key}."):
                raise FusionError(f"{key} changes what is scored, so it cannot be searched.")
        if isinstance(values, Range) and isinstance(_value_of(recipe, key), float):
            values = Range(low=float(values.low), high=float(values.high), log=values.log)
        checked[key] = values
    return checked


def _value_of(recipe: Recipe, key: str) -> object:
    value: Any = recipe.model_dump(mode="json")
    with suppress(KeyError, TypeError):
        for part in key.split("."):
            value = value[part]
    return value
