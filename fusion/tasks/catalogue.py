"""The tasks, by the name that a recipe gives."""

from fusion.recipe.schema import Recipe
from fusion.store.reader import Store
from fusion.tasks.anomaly.task import Anomaly
from fusion.tasks.classify.task import Classify
from fusion.tasks.detect.task import Detect
from fusion.tasks.one_class.task import OneClass
from fusion.tasks.segment.task import Segment
from fusion.tasks.task import Task

TASKS: dict[str, type[Task]] = {
    "segment": Segment,
    "detect": Detect,
    "anomaly": Anomaly,
    "classify": Classify,
    "one_class": OneClass,
}


def task_for(recipe: Recipe, store: Store) -> Task:
    """The task of a recipe that is yet to be trained. A run's is `Record.task`."""
    kind = TASKS[recipe.task]
    return kind(kind.classes_in(store, recipe), recipe)
