"""No run is tested on what shaped its weights."""

from fusion.data.selection import Selection
from fusion.recipe.bands import read_chosen
from fusion.recipe.schema import DataConfig
from fusion.runs.record import Run
from fusion.store.dataset import some
from registry import FusionError


def refuse_leak(run: Run, selection: Selection) -> None:
    """Refuse a run that learned from any of the selection's test data."""
    if leaked := selection.leaked(set(run.record.seen)):
        raise FusionError(
            f"{run.folder} was trained or validated on {', '.join(leaked)}, which are "
            "test data here. Use the same split for both."
        )


def seen_by_bands(data: DataConfig, selection: Selection) -> set[str]:
    """The marks of what chose the bands that a recipe takes from files. None may be test data.

    Args:
        data: The recipe's `data`, before it is bound.
        selection: What the run is to use.
    """
    seen: set[str] = set()
    for path in (choice for choice in data.bands.values() if isinstance(choice, str)):
        seen.update(read_chosen(path).seen)
        if leaked := selection.leaked(seen):
            raise FusionError(
                f"The bands of {path} were chosen with the labels of {some(leaked)}, which are "
                "test data here. Give `fusion bands` the same split and seed."
            )
    return seen


def refuse_trained_validation(run: Run, selection: Selection) -> None:
    """An ensemble of folds, or a module from elsewhere, may have trained on this split."""
    source = run.record.source
    is_own = selection.store.fingerprint == source.fingerprint
    if is_own and selection.splits["val"] and not source.splits["val"]:
        raise FusionError(f"{run.folder} was trained on the validation split. Score it on another.")
