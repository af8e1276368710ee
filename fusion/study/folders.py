"""Which folder of a study holds which run."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fusion.runs.migration import identity_with, is_same_run, started_from
from fusion.runs.record import Record, Run, open_run
from registry import FusionError


class RunFolders:
    """A run is found by its identity, so a renamed variant keeps its runs.

    Args:
        folder: Where the study's runs lie.
    """

    def __init__(self, folder: Path) -> None:
        self._paths = sorted(folder.glob("[!.]*"))
        self._names = {path.name.rpartition("-")[2]: path.name for path in self._paths}

    def name_for(self, label: str, record: Record, stages: Sequence[Record]) -> str:
        """The name of the folder that holds a run already, or else a new one.

        Args:
            label: What a new name begins with.
            record: The planned run.
            stages: The runs that are trained first, for it to start from.
        """
        identities = "".join(one.identity for one in (record, *stages))
        key = hashlib.sha256(identities.encode()).hexdigest()[:16] if stages else identities
        if key not in self._names:
            self._names[key] = self._under_another_name(record, stages) or f"{label}-{key}"
        return self._names[key]

    def _under_another_name(self, record: Record, stages: Sequence[Record]) -> str | None:
        """A folder of format 1 is named after the identity that its run had then."""
        for run in self._alike[identity_with(Run(Path(), record), {})]:
            if _started_from_stages(run, stages) if stages else is_same_run(run, record):
                return run.folder.name
        return None

    @cached_property
    def _alike(self) -> defaultdict[str | None, list[Run]]:
        """The stored runs, by all that counts of them but their parents. No stage is among them."""
        found = defaultdict(list)
        for path in self._paths:
            if not path.suffix:
                with suppress(FusionError):
                    run = open_run(path)
                    found[identity_with(run, {})].append(run)
        return found


def stage_folders(folder: Path, count: int) -> list[Path]:
    """Where the runs lie that the run in `folder` starts from."""
    return [folder.with_name(f"{folder.name}.{index}") for index in range(count)]


def _started_from_stages(run: Run, stages: Sequence[Record]) -> bool:
    try:
        stored = [open_run(path) for path in stage_folders(run.folder, len(stages))]
    except FusionError:
        return False
    parents = {"train.warm_start": [one.record.identity for one in stored]}
    return all(map(is_same_run, stored, stages)) and started_from(run, parents)
