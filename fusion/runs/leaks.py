"""No run is tested on what shaped its weights."""

from fusion.data.selection import Selection
from fusion.runs.record import Run
from registry import FusionError


def refuse_leak(run: Run, selection: Selection) -> None:
    if leaked := selection.leaked(set(run.record.seen)):
        raise FusionError(
            f"{run.folder} was trained or validated on {', '.join(leaked)}, which are "
            "test data here. Use the same split for both."
        )
