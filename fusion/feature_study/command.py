"""`fusion features`: from a store to a feature table, importances and a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np

from fusion.data.selection import Selection
from fusion.feature_study.families import columns_of, extractors_for
from fusion.feature_study.findings import ALL, FeatureSummary, Finding, Rows, examine, gap
from fusion.feature_study.importance import labels_of
from fusion.feature_study.maps import component_map
from fusion.feature_study.page import importance_table, make_page
from fusion.feature_study.sampling import Places, component_mask, describe, sample
from fusion.io.console import note
from fusion.io.outputs import OutputFolder, atomic, claimed, require_free, write_text
from fusion.io.parallel import in_parallel
from fusion.recipe.schema import DataConfig
from fusion.store.reader import Store, open_store
from registry import FusionError, load_plugin, unknown
from registry.feature import Extractor

SIZES = (5, 10, 15, 20, 25)
WINDOWS = 12_000
SHARES = 16
"""The boards are described in this many lots, side by side."""
MAX_SIZE, MAX_WINDOWS = 128, 500_000
TABLE, IMPORTANCE, SUMMARY, REPORT = FILES = (
    "features.h5",
    "importance.csv",
    "summary.json",
    "report.html",
)


def features(
    data: str | Path | Store,
    out: str | Path,
    *,
    sizes: Sequence[int] = SIZES,
    windows: int = WINDOWS,
    families: Sequence[str] = (),
    classes: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    overwrite: bool = False,
) -> FeatureSummary:
    """Rank features by how well they tell components, or just `classes`, from the rest.

    About `windows` windows of each size are drawn, equally many from each board. Forests learn on
    the training boards and are judged on the others.

    Args:
        data: The store.
        out: The folder for the report and its tables.
        sizes: The windows' sides, in frame pixels.
        windows: About how many windows of each size to draw.
        families: The registered feature families to use. By default, all.
        classes: The classes that count as component. By default, all.
        plugins: Python files of plug-ins to load first.
        overwrite: Replace another result in `out`.
    """
    load_plugin(*plugins)
    store, folder = open_store(data), Path(out)
    if not (sizes and 1 <= min(sizes) <= max(sizes) <= MAX_SIZE and 1 <= windows <= MAX_WINDOWS):
        raise FusionError(f"Ask for 1 to {MAX_WINDOWS:,} windows, of 1 to {MAX_SIZE} pixels.")
    study = _Study.of(store, families, classes)

    with claimed(folder):
        require_free(folder, () if overwrite else FILES)
        places = study.places(sorted(set(sizes)), windows)
        with OutputFolder(folder, overwrite).replacing(*FILES, last=REPORT) as staged:
            return study.write(places, staged)


@dataclass(frozen=True)
class _Study:
    selection: Selection
    extractors: dict[str, Extractor]
    wanted: list[int]
    held_out: dict[str, int]
    """For each held-out picture, the number of its physical board."""

    @classmethod
    def of(cls, store: Store, families: Sequence[str], classes: Sequence[str]) -> "_Study":
        if not store.label_sets:
            raise FusionError(f"{store.path} has no labels. Add some, and prepare it again.")
        for name in set(classes) - set(store.box_classes):
            raise unknown("class of components", name, store.box_classes)
        wanted = [store.box_classes.index(n) for n in dict.fromkeys(classes or store.box_classes)]
        selection = Selection(store, DataConfig(scales=dict.fromkeys(store.modalities, 1)))
        held = selection.splits["val"] + selection.splits["test"]
        groups = sorted({store.group(board) for board in held})
        numbers = {board: groups.index(store.group(board)) for board in held}
        return cls(selection, extractors_for(selection.modalities, families), wanted, numbers)

    @property
    def held_out_count(self) -> int:
        return len(set(self.held_out.values()))

    def places(self, sizes: Sequence[int], windows: int) -> dict[int, list[Places]]:
        boards = [*self.selection.boards("train"), *self.held_out]
        count = -(-windows // len(boards))
        drawn = in_parallel(
            lambda b: sample(b, component_mask(self.selection, b, self.wanted), sizes, count),
            boards,
        )
        usable = {}
        for size, places in zip(sizes, zip(*drawn, strict=True), strict=True):
            if all(self._has_both(places, is_held) for is_held in (False, True)):
                usable[size] = [own for own in places if len(own.cells)]
            else:
                note(f"Windows of {size} px are left out: too few lie on and off components.")
        if not usable:
            raise FusionError(
                "Both the training and the held-out boards need fully labelled windows on and off "
                "components. Try smaller ones with --size, or name the components with --class."
            )
        return usable

    def _has_both(self, places: Sequence[Places], is_held: bool) -> bool:
        own = [one.coverage for one in places if (one.board in self.held_out) == is_held]
        return len(set(labels_of(np.concatenate([[], *own])))) > 1

    def write(self, places: Mapping[int, list[Places]], folder: Path) -> FeatureSummary:
        columns = columns_of(self.extractors)
        # Through a Python file, since HDF5's own turns a full disk into an error of another kind.
        with atomic(folder / TABLE) as path, path.open("w+b") as raw, h5py.File(raw, "w") as file:
            file.attrs["format_version"] = 1
            file["columns"] = [column.name for column in columns]
            findings = [self._examine(size, own, file) for size, own in places.items()]

        best = max(findings, key=lambda finding: finding.draws[ALL][0])
        summary = self._summary(findings, best)
        shown = [own for own in places[best.summary.size] if own.board in self.held_out]
        board = max(shown, key=lambda own: own.coverage.sum()).board
        drawn = component_map(self.selection, self.wanted, columns, best, board)
        texts = {
            IMPORTANCE: importance_table(columns, findings),
            SUMMARY: summary.model_dump_json(indent=1),
            REPORT: make_page(summary, columns, findings, best, drawn),
        }
        for name, text in texts.items():
            write_text(folder / name, text)
        return summary

    def _examine(self, size: int, places: list[Places], file: h5py.File) -> Finding:
        step = -(-len(places) // SHARES)
        shares = [places[start : start + step] for start in range(0, len(places), step)]
        of_share = partial(describe, self.selection, self.extractors)
        table = np.vstack(in_parallel(of_share, shares, f"Windows of {size} px"))
        boards = [own.board for own in places for _ in own.cells]
        groups = np.array([self.held_out.get(board, -1) for board in boards])
        coverage = np.concatenate([own.coverage for own in places])
        top, left = np.vstack([own.cells for own in places]).T * size
        held = groups >= 0
        file.create_group(str(size)).update(
            values=table, board=boards, top=top, left=left, label=labels_of(coverage), held_out=held
        )

        train, test = (Rows(table[own], coverage[own], groups[own]) for own in (~held, held))
        finding = examine(size, columns_of(self.extractors), train, test, self.held_out_count)
        note(f"{size} px: {len(table):,} windows, held-out pixel AUC {finding.draws[ALL][0]:.3f}")
        return finding

    def _summary(self, findings: Sequence[Finding], best: Finding) -> FeatureSummary:
        store, count, gini = self.selection.store, self.held_out_count, best.summary.mean_gini
        kinds = sorted(gini, key=lambda kind: -best.draws[kind][0])
        return FeatureSummary(
            store=store.path.name,
            simulated=store.simulated,
            classes=[store.box_classes[index] for index in self.wanted],
            columns=len(best.gini),
            sizes=[finding.summary for finding in findings],
            best_size=best.summary.size,
            size_gaps=[
                gap(
                    f"{best.summary.size} px",
                    f"{own.summary.size} px",
                    best.draws[ALL] - own.draws[ALL],
                    count,
                )
                for own in findings
                if own is not best
            ],
            kind_gaps=[gap(a, b, best.draws[a] - best.draws[b], count) for a, b in pairwise(kinds)],
            kinds_by_gini=sorted(gini, key=lambda kind: -gini[kind]),
            kinds_by_prediction=kinds,
        )
