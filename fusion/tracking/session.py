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
from registry import FusionError

STAGING = "WANDB_DATA_DIR"
SETTINGS = {
    "console": "off",
    "silent": True,
    "init_timeout": 30,
    "finish_timeout": 300,
    "finish_timeout_raises": True,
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
        """The same for one named run."""
        return replace(self, name=name, variant=variant)

    def say_how_to_sync(self) -> None:
        """Print the commands that upload offline runs, if there are any."""
        folder = self.folder / "wandb"
        if any(folder.glob("offline-run-*")):
            note(
                "W&B was logged offline. To upload it, run `wandb login` and then\n"
                f"  wandb sync {shlex.quote(str(folder))}/offline-run-*"
            )


def tracking_for(
    wandb: str | None, folder: Path, checkpoints: bool, group: str | None = None
) -> Tracking | None:
    """Check a command's options for W&B. None if it is not asked for.

    Args:
        wandb: PROJECT or ENTITY/PROJECT.
        folder: The command's --out.
        checkpoints: Whether weights are uploaded.
        group: What the runs of a study or search share.
    """
    if wandb is None:
        if checkpoints:
            raise FusionError("--wandb-checkpoints needs --wandb PROJECT.")
        return None
    if not (match := re.fullmatch(r"(?:([\w.-]+)/)?([^/\\#?%:]{1,128})", wandb)):
        raise FusionError(
            f"--wandb is {wandb!r}. Give PROJECT or ENTITY/PROJECT, with none of \\ # ? % : in it."
        )
    if group and _under_an_agent():
        raise FusionError("A sweep's trial is one W&B run, so it must call `fusion train`.")
    return Tracking(match[2], match[1], folder.absolute(), checkpoints, group)


class Session:
    """One W&B run, opened on first use. A receipt keeps it from being logged twice.

    Args:
        tracking: Where it goes.
        kind: Its job type.
        config: Its config.
        receipt: The file that says how far it was logged.
    """

    def __init__(
        self, tracking: Tracking, kind: str, config: Mapping[str, Any], receipt: Path
    ) -> None:
        self.tracking, self.kind, self.config, self.receipt = tracking, kind, config, receipt
        self._trial = os.environ.get("WANDB_RUN_ID", "") if _under_an_agent() else None
        group = tracking.group or self._trial
        self._target = [tracking.entity, tracking.project, group, config.get("identity")]
        self._run: Any = None
        self._broken = self._whole = self._is_borrowed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._run is not None:
            with self._guarded():
                if not self._is_borrowed:
                    self._run.finish(exit_code=int(not self._whole))
                self._sign(self._whole and not self._run.disabled)

    def opened(self) -> Any:
        """The client's run, or None once W&B has failed."""
        if self._run is None and not self._broken:
            with self._guarded():
                self._run = self._open()
                self._sign(whole=False)
        return None if self._broken else self._run

    def send(self, action: Callable[[Any], object]) -> None:
        """Call `action` with the client's run. A failure ends the logging, and nothing else."""
        if (run := self.opened()) is not None:
            with self._guarded(), self._staging():
                action(run)

    def complete(self, action: Callable[[Any], object]) -> None:
        """The last thing to be sent."""
        earlier = self._earlier()
        uploaded = earlier.get("checkpoints") or not self.tracking.checkpoints
        if self._run or not (earlier.get("whole") and uploaded):
            self.send(action)
            self._whole = not self._broken

    def _open(self) -> Any:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        logging.getLogger("wandb").propagate = False
        if self._trial is not None and wandb.run:  # The agent's function has begun the trial.
            self._is_borrowed = True
            wandb.run.config.setdefaults(dict(self.config))
            return wandb.run

        tracking = self.tracking
        arguments: dict[str, Any] = {
            "project": tracking.project,
            "entity": tracking.entity,
            "group": tracking.group,
            "name": tracking.name,
            "job_type": self.kind,
            "config": dict(self.config),
            "dir": tracking.folder,
            "reinit": "create_new",
            "settings": SETTINGS,
        }
        fresh = self._trial or secrets.token_hex(6)
        mode = wandb.setup().settings.mode
        try:
            if mode == "online" and (wandb.run or wandb.login(prompt=False, verify=False)):
                return wandb.init(id=self._online_id() or fresh, resume="allow", **arguments)
        except Exception as error:
            note(f"W&B could not be reached ({error}), so this run is logged offline.")
        # An offline run cannot be resumed, so each attempt is a run of its own.
        mode = "disabled" if mode == "disabled" else "offline"
        return wandb.init(id=fresh, mode=mode, **arguments)

    def _online_id(self) -> str | None:
        """That of an earlier attempt. Syncing an offline one would replace a run with its id."""
        earlier = self._earlier().get("id")
        was_offline = any(self.tracking.folder.glob(f"wandb/offline-run-*-{earlier}"))
        return None if was_offline else earlier

    def _earlier(self) -> dict[str, Any]:
        try:
            receipt = json.loads(self.receipt.read_bytes())
        except (OSError, ValueError):
            return {}
        return receipt if receipt.get("target") == self._target else {}

    def _sign(self, whole: bool) -> None:
        state = {"id": self._run.id, "whole": whole, "checkpoints": self.tracking.checkpoints}
        write_json(self.receipt, {"format_version": 1, "target": self._target, **state})

    @contextmanager
    def _staging(self) -> Iterator[None]:
        """Tables and weights wait for a sync beside the offline runs, not in the home folder."""
        is_ours = self._run.offline and STAGING not in os.environ
        if is_ours:
            os.environ[STAGING] = str(self.tracking.folder / "wandb")
        try:
            yield
        finally:
            if is_ours:
                del os.environ[STAGING]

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


def _under_an_agent() -> bool:
    return "WANDB_SWEEP_ID" in os.environ
