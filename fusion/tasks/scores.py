"""The scores of a split, as metrics.json holds them. Reading them needs no PyTorch."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

Figures = dict[str, float | None]


class Scores(BaseModel):
    """What every task's scores offer. Each further metric is an attribute under its name.

    Args:
        per_board: For each sample, all that the task's own scores are computed from.
        confusion: Counts by true and predicted class, for a task that has them.
        metric_states: For each further metric, its state after each sample, encoded.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: Figures = Field(init=False)

    overall: ClassVar[dict[str, str]] = {}
    """The fields that score a whole split, each with its name in a table. The first decides."""
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    by_class: ClassVar[tuple[str, ...]] = ()
    """The fields of each entry of `per_class`, the most telling first."""
    brief: ClassVar[tuple[str, ...]] = ()
    """The overall scores that a one-line summary shows."""

    per_board: dict[str, Any]
    confusion: list[list[int]] | None = None
    metric_states: dict[str, str] = {}

    def as_json(self) -> str:
        """The text of metrics.json, which leaves out the states that only a study needs."""
        states: Any = {"metric_states": True, "other_labels": {"__all__": {"metric_states"}}}
        return self.model_dump_json(indent=1, exclude=states)

    def figures(self) -> Figures:
        """Every overall score by name. One that is undefined on these samples is None."""
        return {name: getattr(self, name) for name in (*self.overall, *(self.model_extra or ()))}

    def class_figures(self) -> dict[str, Figures]:
        """Scores by metric and class. Those of a class that the truth lacks are None."""
        classes = getattr(self, "per_class", {})
        return {
            key: {name: getattr(classes[name], key) for name in classes} for key in self.by_class
        }

    def in_brief(self) -> str:
        """The few figures that people ask for, as a phrase."""
        shown = {name: getattr(self, name) for name in (*self.brief, *(self.model_extra or ()))}
        return ", ".join(
            f"{self.overall.get(name, name)} {'undefined' if value is None else f'{value:.3f}'}"
            for name, value in shown.items()
        )

    def choices(self) -> dict[str, float]:
        """What validation scores decide, such as a threshold. A run keeps it with its weights."""
        return {}


class ConfusionScores(Scores):
    """The scores of one confusion matrix, whose rows are the truth."""

    macro_f1: float
    accuracy: float
    average_accuracy: float
    kappa: float | None
    undefined_classes: list[str]
    confusion: list[list[int]]
    per_board: dict[str, list[list[int]]]

    @model_validator(mode="before")
    @classmethod
    def _with_average_accuracy(cls, data: Any) -> Any:
        """Runs of 0.1.0 did not store it."""
        if not isinstance(data, dict) or "average_accuracy" in data or "confusion" not in data:
            return data
        recalls = [row[index] / sum(row) for index, row in enumerate(data["confusion"]) if any(row)]
        return data | {"average_accuracy": sum(recalls) / len(recalls)}
