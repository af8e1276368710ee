"""What a report calls its scores and the data that they come from."""

from fusion.recipe.schema import Recipe
from fusion.tasks.scores import Scores

CLASS_SCORES = {"iou": "IoU", "f1": "F1", "ap": "AP50:95", "ap50": "AP50", "ap75": "AP75"}


def score_name(key: str, scores: Scores | type[Scores]) -> str:
    """A score's name in a table. A plug-in's metric keeps its own.

    Args:
        key: The score's key in metrics.json.
        scores: The scores of the task, or their class.
    """
    return scores.overall.get(key, key)


def class_score_name(key: str) -> str:
    """The name in a table of a score that each class has.

    Args:
        key: The score's key in metrics.json.
    """
    return CLASS_SCORES.get(key, key)


def is_share(key: str, scores: type[Scores]) -> bool:
    """Whether a score is known to be 1 at best, so that it reads well in per cent.

    Args:
        key: The score's key in metrics.json.
        scores: The class of the task's scores.
    """
    is_built_in = scores.__module__.startswith("fusion.")
    return is_built_in and key in {*scores.overall, *scores.by_class} - {*scores.lower_is_better}


def held_out_name(recipe: Recipe) -> str:
    """What a run's test split is. Folds of the training pool never touch the store's test data.

    Args:
        recipe: The run's recipe.
    """
    folds = recipe.data.folds
    return "cross-validation" if folds and folds.pool == "training" else "test"
