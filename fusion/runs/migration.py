"""Recognise a run of format 1, whose identity also covered defaults, comments and built-in source.

Nothing is rewritten: a finished run keeps its identity, and an unfinished one gets today's when it
is resumed.
"""

import hashlib
import json
from collections.abc import Mapping

from fusion.recipe.binding import plugins_of
from fusion.runs.identity import identified
from fusion.runs.record import RECORD, Record, Run
from registry import FusionError
from registry.plugin import FIRST_REVISION

Parents = Mapping[str, list[str]]


def is_same_run(run: Run, planned: Record) -> bool:
    """Whether a stored run, of any format, is the one that is planned."""
    if run.record.format_version > 1:
        return run.record.identity == planned.identity
    has_parents = started_from(run, planned.parents)
    return has_parents and identity_with(run, planned.parents) == planned.identity


def identity_with(run: Run, parents: Parents) -> str | None:
    """The identity that a run would get today, with these parents. None if a plug-in is missing."""
    try:
        return identified(upgraded(run.record).model_copy(update={"parents": parents})).identity
    except FusionError:
        return None


def upgraded(record: Record) -> Record:
    """The record with today's fingerprint for each plug-in that is as it was."""
    if record.format_version > 1:
        return record
    plugins = dict(record.plugins)
    for plugin, _ in plugins_of(record.recipe):
        key = f"{plugin.kind}/{plugin.name}"
        if plugin.code is None:
            plugins[key] = FIRST_REVISION
        elif plugins.get(key) == plugin.code.fingerprint(verbatim=True):
            plugins[key] = plugin.fingerprint
    return record.model_copy(update={"plugins": plugins})


def started_from(run: Run, parents: Parents) -> bool:
    """Whether these are the runs that it learned from. Format 1 has them only in its identity."""
    record = run.record
    if record.format_version > 1:
        return record.parents == parents
    config = json.loads((run.folder / RECORD).read_bytes())["recipe"]
    del config["train"]["warm_start"], config["train"]["fine_tune"]
    fine_tuned = parents.get("train.fine_tune", [])
    lineage = [bool(fine_tuned), *fine_tuned, *parents.get("train.warm_start", [])]
    order = list(record.recipe.model.encoders)
    parts = [config, order, record.source.fingerprint, record.plugins, lineage]
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
    return digest.startswith(record.identity)
