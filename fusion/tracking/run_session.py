"""The W&B run of one training run."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fusion.runs.record import Record, Run
from fusion.store.reader import Store
from fusion.tracking.results import log_results, upload_run
from fusion.tracking.session import Session, Tracking

RECEIPT = "wandb.json"


class RunSession(Session):
    """Logs each step of a run once, however often the run is resumed.

    Args:
        tracking: Where it goes.
        record: The planned run.
        folder: The run's folder, which keeps the receipt.
    """

    def __init__(self, tracking: Tracking, record: Record, folder: Path) -> None:
        config = record.recipe.model_dump(mode="json") | {
            "variant": tracking.variant,
            "identity": record.identity,
            "store": record.source.fingerprint,
            "simulated": record.source.simulated,
        }
        super().__init__(tracking, "train", config, folder / RECEIPT)
        self._logged: set[int] = set()
        self._resumed_after = -1

    def point(self, metrics: Mapping[str, Any], step: int) -> dict[str, Any]:
        """What to log of these figures: nothing, if the server has this step from before."""
        if self.opened() is None or step <= self._resumed_after:
            return {}
        self._logged.add(step)
        defined = {
            name: value
            for name, value in metrics.items()
            if name != "epoch" and not (isinstance(value, float) and math.isnan(value))
        }
        return defined | {"step": step}

    def finish(self, run: Run, store: Store) -> None:
        """Log what is missing of a finished run, unless it was logged whole before."""

        def send(logged: Any) -> None:
            # Rows from before an offline resume, or from the processes of a distributed run.
            rows = run.history()
            for row in [row for row in rows if row["step"] not in self._logged]:
                if point := self.point(row, int(row["step"])):
                    logged.log(point)
            logged.summary.update(rows[-1])
            log_results(logged, run, store)
            if self.tracking.checkpoints:
                upload_run(logged, run)

        self.complete(send)

    def _open(self) -> Any:
        logged = super()._open()
        logged.define_metric("step")
        logged.define_metric("*", step_metric="step")
        if logged.resumed:
            self._resumed_after = logged.summary.get("step", -1)
        return logged


def catch_up(tracking: Tracking, run: Run, store: Store) -> None:
    """Log a finished run, unless that has been done."""
    with RunSession(tracking, run.record, run.folder) as session:
        session.finish(run, store)
