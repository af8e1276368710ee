"""Carry out one run of a study, in whichever process it was sent to."""

import gc
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cloudpickle

from fusion.io.interrupts import interrupts_kept
from fusion.io.outputs import write_text
from fusion.recipe.binding import plugins_of
from fusion.recipe.loading import changed
from fusion.runs.identity import file_fingerprints
from fusion.study.folders import stage_folders
from fusion.study.jobs import Job
from fusion.study.probe import affordable_samples, probe
from fusion.tracking.session import Tracking
from fusion.training.plan import Plan, plan_run
from fusion.training.train import carry_out, carry_out_tracked
from registry import FusionError, load_plugin
from registry.catalogue import CATALOGUES
from registry.errors import blame
from registry.loading import loaded_files


def work(job: Job, tracking: Tracking | None, plugins: "Plugins | None" = None) -> None:
    """A failure is written down for the report, and the study goes on."""
    try:
        with interrupts_kept():
            if plugins:
                plugins.load(job)
            _train(job, tracking)
    except (FusionError, OSError) as error:
        write_text(job.failure, f"{error}\n")
    except Exception as error:
        write_text(job.failure, f"{blame(error)}\n\n{traceback.format_exc()}")
    gc.collect(1)  # A trainer and its network refer to each other, and would pile up.


def _train(job: Job, tracking: Tracking | None) -> None:
    plan = job.plan
    if file_fingerprints(plan.recipe) != plan.record.files:
        raise FusionError("A file that a plug-in reads changed while this run waited for its turn.")
    if job.parents:
        folders = stage_folders(job.folder, len(job.parents))
        for parent, folder in zip(job.parents, folders, strict=True):
            carry_out(_scored_as(job, parent), folder, overwrite=True)
        started = {"train.warm_start": [*map(str, folders)]}
        plan = plan_run(changed(plan.recipe, started, "warm_start"), plan.store)

    # The folder is named after this very run, so anything else in it is a damaged copy.
    tracking = tracking and tracking.of(job.entry.title, job.entry.variant)
    plan = _scored_as(job, plan)
    run = carry_out_tracked(plan, job.folder, True, tracking, callbacks=job.callbacks())
    if job.probed and run.record.outcome and not job.done:
        probe(run, plan.store, samples=affordable_samples(run, plan.store))


def _scored_as(job: Job, plan: Plan) -> Plan:
    return plan if job.is_tested else replace(plan, record=plan.record.without_split("test"))


@dataclass(frozen=True)
class Plugins:
    """What another process needs to know the same plug-ins as this one."""

    files: tuple[Path, ...]
    pickled: dict[tuple[str, str], bytes]
    """Those that a notebook or script defined or imported."""

    @classmethod
    def of(cls, jobs: Sequence[Job]) -> "Plugins":
        """Gather the plug-ins that these runs use."""
        used = {(p.kind, p.name): p for job in jobs for p, _ in plugins_of(job.plan.recipe)}
        pickled = {
            key: cloudpickle.dumps(plugin.factory)
            for key, plugin in used.items()
            if plugin.code and not plugin.factory.__module__.startswith("fusion_plugin_")
        }
        return cls(loaded_files(), pickled)

    def load(self, job: Job) -> None:
        """Register them here, and refuse one that has been edited since `job` was planned."""
        load_plugin(*self.files)
        for (kind, name), content in self.pickled.items():
            factory = cloudpickle.loads(content)
            if name not in CATALOGUES[kind].all():
                CATALOGUES[kind].register(name)(factory)

        for plugin, _ in plugins_of(job.plan.recipe):
            planned = job.plan.record.plugins[f"{plugin.kind}/{plugin.name}"]
            if (plugin.kind, plugin.name) not in self.pickled and plugin.fingerprint != planned:
                raise FusionError(f"The {plugin} was edited while this run waited for its turn.")
