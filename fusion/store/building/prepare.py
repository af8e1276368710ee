"""From a dataset's files to a store: check, calibrate, align, write."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusion.io.console import note
from fusion.io.outputs import OutputFolder, claimed
from fusion.store.building.alignment_page import Pair, write_page
from fusion.store.building.contents import list_contents, unaligned_pieces
from fusion.store.building.journal import Journal
from fusion.store.building.plan import Plan, make_plan
from fusion.store.building.registration import register_all
from fusion.store.building.writer import check_room, write_store
from fusion.store.container import Container
from fusion.store.dataset import Dataset, some
from fusion.store.manifest import Manifest
from fusion.store.sources.in_memory import dataset_in_memory
from fusion.store.sources.layouts import read_dataset
from fusion.store.statistics import absent_classes
from registry import FusionError, load_plugin


@dataclass(frozen=True)
class Prepared:
    """What `prepare` made.

    Args:
        path: The store.
        fingerprint: Changes with the pixels, options, labels, groups and splits.
        boards: The ids of its samples.
        unaligned: Those that could not be aligned.
        split: The ids in each part of the default split.
        alignment_page: The page of overlays, if anything was aligned.
        changed: False if the store was up to date already.
        is_scene: Whether it holds one large scene.
    """

    path: Path
    fingerprint: str
    boards: tuple[str, ...]
    unaligned: tuple[str, ...]
    split: dict[str, tuple[str, ...]]
    alignment_page: Path | None
    changed: bool
    is_scene: bool


def prepare(
    source: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    skip_unaligned: bool = False,
    overwrite: bool = False,
    group_by: str | None = None,
    plugins: Sequence[str | Path] = (),
) -> Prepared:
    """Check, calibrate and align a dataset, and write it as one store.

    Calling again goes on after a kill, or brings the store up to date with new labels, splits,
    options or samples, redoing only what they change.

    Args:
        source: A dataset.yaml or its folder, or a dataset in a known layout. It may also be a
            dictionary of dataset.yaml's keys, with arrays by id in the place of any pattern.
        out: The store's file, whose name ends in .h5.
        skip_unaligned: Keep samples that cannot be aligned for work on one modality, instead of
            stopping at them.
        overwrite: Replace a file that is no store, or a store with samples that the dataset lacks.
        group_by: A pattern such as `{group}_*` that finds each sample's group in its name, or
            `none` if the samples are independent. A group stays in one part of a split.
        plugins: Python files of plug-ins, such as a reader of your own format.
    """
    out = Path(out)
    load_plugin(*plugins)
    if isinstance(source, Mapping):
        keys = {**source, "group_by": group_by} if group_by else source
        with dataset_in_memory(keys, out.parent) as dataset:
            return _prepare(dataset, out, skip_unaligned, overwrite)
    return _prepare(read_dataset(Path(source), group_by), out, skip_unaligned, overwrite)


def _prepare(dataset: Dataset, out: Path, skip_unaligned: bool, overwrite: bool) -> Prepared:
    if out.is_dir() or out.suffix.lower() not in (".h5", ".hdf5"):
        raise FusionError(f"A store is one file whose name ends in .h5, which {out} is not.")
    out = out.resolve() if out.is_symlink() else out
    work = out.with_name(f".{out.name}.unfinished")

    try:
        with claimed(out), ExitStack() as stack:
            earlier, before, steps = _earlier_store(out, overwrite)
            journal = stack.enter_context(closing(Journal(work / "journal.jsonl", steps)))
            plan = make_plan(dataset, journal, before)
            if before and not overwrite:
                _check_nothing_is_lost(before, plan, out)
            if not before and not (work / "store.h5").exists():
                check_room(out.parent, list(unaligned_pieces(plan)))

            page_folder = out.with_name(f"{out.stem}.alignment")
            plan, pairs = register_all(plan, journal, page_folder)
            page = write_page(page_folder, pairs, dataset.frame, dataset.simulated)
            _report_failures(pairs, plan, page, skip_unaligned)

            contents = list_contents(plan, pairs)
            changed = contents.manifest != before
            if changed:
                write_store(work / "store.h5", contents, journal, earlier)
                del earlier  # Windows cannot replace a file that is open.
                if not before:  # What is no store may be the user's own cube.
                    OutputFolder(out.parent, overwrite).make_way([out.name])
                (work / "store.h5").replace(out)
            journal.close()
            shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise FusionError(
            f"Cannot write {out}: {cause}{f' ({error.filename})' if error.filename else ''}. "
            "Mend that and run the command again to go on, or choose another --out."
        ) from error

    manifest = contents.manifest
    for warning in absent_classes(manifest):
        note(warning)
    return Prepared(
        path=out,
        fingerprint=manifest.fingerprint,
        boards=tuple(board.id for board in manifest.boards),
        unaligned=tuple(board.id for board in manifest.boards if not board.aligned),
        split=next(iter(manifest.split_sets.values())),
        alignment_page=page,
        changed=changed,
        is_scene=manifest.scene is not None,
    )


def _earlier_store(out: Path, overwrite: bool) -> tuple[Container | None, Manifest | None, dict]:
    """The store to build on, with its manifest and its journal."""
    try:
        earlier = Container(out)
        return earlier, earlier.manifest(), earlier.document("journal")
    except FusionError as error:
        if overwrite or not out.exists():
            return None, None, {}
        raise FusionError(f"{error} To replace {out}, add --overwrite.") from None


def _check_nothing_is_lost(before: Manifest, plan: Plan, out: Path) -> None:
    kept = {facts.fingerprint for found in plan.boards for facts in found.captures.values()}
    wanted = (board for board in before.boards if board.id not in plan.dataset.left_out)
    if lost := [board.id for board in wanted if not kept >= {*board.fingerprints.values()}]:
        raise FusionError(
            f"{out} holds pictures that {plan.dataset.name} does not (boards {some(lost)}). "
            "Choose another --out, or add --overwrite to replace it."
        )


def _report_failures(pairs: Sequence[Pair], plan: Plan, page: Path | None, skip: bool) -> None:
    failed = [pair for pair in pairs if not pair.placement.ok]
    if not failed:
        return
    boards = list(dict.fromkeys(pair.board for pair in failed))
    if skip:
        note(f"Not aligned, so left out of cross-modal work: {some(boards)}.")
        return
    lines = [
        f"{len(boards)} of {len(plan.boards)} boards could not be aligned to {plan.dataset.frame}:",
        *(
            f"- {pair.board} ({pair.modality}): {pair.placement.reason}\n  {pair.overlay}"
            for pair in failed[:50]
        ),
        f"{page} shows every overlay. Finished work is kept. To go on, run the command again",
        "- with --skip-unaligned, which leaves these boards out of cross-modal work, or",
        "- after giving them points or a matrix under `alignments` in dataset.yaml",
        "  (for PCB-Vision, in a dataset.yaml that begins `pcb_vision: PATH`), or",
        "- with `registered: true` there, if the pictures already cover the same ground.",
    ]
    raise FusionError("\n".join(lines))
