"""Log to Weights & Biases. Nothing here prompts, and nothing here can cost a run."""

import json
import logging
import os
import re
import secrets
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from fusion.io.console import note
from fusion.io.outputs import write_json
from fusion.runs.record import Record, Run
from fusion.store.reader import Store
from fusion.tracking.results import log_results, upload_run
from registry import FusionError

RECEIPT = "wandb.json"
SETTINGS = {
    "console": "off",
    "silent": True,
    "init_timeout": 30,
    "finish_timeout": 300,
    "disable_git": True,
    "save_code": False,
}


@dataclass(frozen=True)
class Tracking:
    """Where runs go. The client keeps its files in `folder`/wandb."""

    project: str
    entity: str | None
    folder: Path
    checkpoints: bool = False
    group: str | None = None
    name: str | None = None
    variant: str | None = None

    def of(self, name: str, variant: str | None = None) -> "Tracking":
        return replace(self, name=name, variant=variant)

    def catch_up(self, run: Run, store: Store) -> None:
        """Log a finished run, unless that has been done."""
        with RunSession(self, run.record, run.folder) as session:
            session.finish(run, store)

    def say_how_to_sync(self) -> None:
        folder = self.folder / "wandb"
        if any(folder.glob("offline-run-*")):
            note(
                "W&B was logged offline. To upload it, run `wandb login` and then\n"
                f"  wandb sync {shlex.quote(str(folder))}/offline-run-*"
            )


def tracking_for(
    wandb: str | None, folder: Path, checkpoints: bool, group: str | None = None
) -> Tracking | None:
    """`wandb` is PROJECT or ENTITY/PROJECT."""
    if wandb is None:
        if checkpoints:
            raise FusionError("--wandb-checkpoints needs --wandb PROJECT.")
        return None
    if not (match := re.fullmatch(r"(?:([\w.-]+)/)?([^/\\#?%:]{1,128})", wandb)):
        raise FusionError(
            f"--wandb is {wandb!r}. Give PROJECT or ENTITY/PROJECT, with none of \\ # ? % : in it."
        )
    return Tracking(match[2], match[1], folder.absolute(), checkpoints, group)


class Session:
    """One W&B run, opened on first use. A receipt keeps it from being logged twice."""

    def __init__(
        self, tracking: Tracking, kind: str, config: Mapping[str, Any], receipt: Path
    ) -> None:
        self.tracking, self.kind, self.config, self.receipt = tracking, kind, config, receipt
        self.target = [tracking.entity, tracking.project, tracking.group, config.get("identity")]
        self._logger: Any = None
        self._broken = self._whole = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._logger is not None:
            with self._guarded():
                self._logger.finish(exit_code=int(not self._whole))
                self._sign(self._logger.id, self._whole)

    def send(self, action: Callable[[Any], object]) -> None:
        if not self._broken:
            with self._guarded():
                self._logger = self._logger or self._open()
                action(self._logger)

    def complete(self, action: Callable[[Any], object]) -> None:
        """The last thing to be sent."""
        earlier = self._earlier()
        uploaded = earlier.get("checkpoints") or not self.tracking.checkpoints
        if self._logger or not (earlier.get("whole") and uploaded):
            self.send(action)
            self._whole = not self._broken

    def _open(self) -> Any:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        logging.getLogger("wandb").propagate = False
        tracking = self.tracking
        sweeps = "WANDB_SWEEP_ID" in os.environ  # The agent then names the run.
        arguments: dict[str, Any] = {
            "project": tracking.project,
            "entity": tracking.entity,
            "group": tracking.group,
            "name": tracking.name,
            "job_type": self.kind,
            "config": dict(self.config),
            "dir": tracking.folder,
            "id": None if sweeps else self._earlier().get("id") or secrets.token_hex(6),
            "reinit": "create_new",
            "settings": SETTINGS,
        }
        logger = None
        mode = wandb.setup().settings.mode
        try:
            if mode == "online" and (wandb.run or wandb.login(prompt=False, verify=False)):
                logger = wandb.init(resume="allow", **arguments)
        except Exception as error:
            note(f"W&B could not be reached ({error}), so this run is logged offline.")
        if logger is None:
            # An offline run cannot be resumed, so each attempt is a run of its own.
            arguments["id"] = None if sweeps else secrets.token_hex(6)
            logger = wandb.init(mode="disabled" if mode == "disabled" else "offline", **arguments)
        self._sign(logger.id, whole=False)
        return logger

    def _earlier(self) -> dict[str, Any]:
        try:
            receipt = json.loads(self.receipt.read_bytes())
        except (OSError, ValueError):
            return {}
        return receipt if receipt.get("target") == self.target else {}

    def _sign(self, run_id: str, whole: bool) -> None:
        whole = whole and not self._logger.disabled
        state = {"id": run_id, "whole": whole, "checkpoints": self.tracking.checkpoints}
        write_json(self.receipt, {"format_version": 1, "target": self.target, **state})

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._broken = True
            note(
                f"W&B failed ({type(error).__name__}: {error}). The work goes on without it, and "
                "repeating the command logs what is missing."
            )


class RunSession(Session):
    def __init__(self, tracking: Tracking, record: Record, folder: Path) -> None:
        config = record.recipe.model_dump(mode="json") | {
            "variant": tracking.variant,
            "identity": record.identity,
            "store": record.source.fingerprint,
            "simulated": record.source.simulated,
        }
        super().__init__(tracking, "train", config, folder / RECEIPT)
        self._logged: set[int] = set()

    def watch(self, row: Mapping[str, float]) -> None:
        self.send(lambda logger: self._log_row(logger, row))

    def finish(self, run: Run, store: Store) -> None:
        def send(logger: Any) -> None:
            # Rows from before a resume, or from the processes of a distributed run.
            for row in run.history():
                self._log_row(logger, row)
            log_results(logger, run, store)
            if self.tracking.checkpoints:
                upload_run(logger, run)

        self.complete(send)

    def _log_row(self, logger: Any, row: Mapping[str, float]) -> None:
        if not self._logged:
            for key in row.keys() - {"step"}:
                logger.define_metric(key, step_metric="step")
        if (step := int(row["step"])) not in self._logged:
            logger.log({**row, "step": step})
            self._logged.add(step)
