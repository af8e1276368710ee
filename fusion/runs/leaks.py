"""No run is tested on what shaped its weights."""

from fusion.data.selection import Selection
from fusion.runs.record import Run
from registry import FusionError


def refuse_leak(run: Run, selection: Selection) -> None:
    seen, store = set(run.record.seen), selection.store
    leaked = [b for b in selection.splits["test"] if store.board_fingerprint(b) in seen]
    if leaked:
        raise FusionError(
            f"{run.folder} was trained or validated on {', '.join(leaked)}, which are "
            "test boards here. Use the same split for both."
        )
