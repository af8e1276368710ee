"""Align every board of a dataset, and choose each modality's scale from the result."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from fusion.alignment.geometry import edge_to_edge
from fusion.alignment.result import Alignment
from fusion.io.parallel import in_parallel
from fusion.store.building.alignment_page import Pair, overlay_path, save_overlay
from fusion.store.building.journal import Journal, digest
from fusion.store.building.plan import Plan
from fusion.store.building.survey import Surveyed
from fusion.store.manifest import Placement
from fusion.store.pairing import nearest_scale, resolution_ratio, search
from fusion.store.preparation import Preprocessing


@dataclass(frozen=True)
class Placer:
    plan: Plan
    journal: Journal
    page_folder: Path

    def place_all(self) -> tuple[Plan, list[Pair]]:
        """The plan with its geometry filled in, and every board's pairs."""
        treatments, pairs = dict(self.plan.treatments), []
        for name in treatments:
            if name != self.plan.dataset.frame:
                rig = self._rig(name)
                place = partial(self._place, name, rig)
                placed = in_parallel(place, self.plan.boards, f"Aligning {name}")
                treatments[name] = self._with_geometry(name, rig, placed)
                pairs += placed
        return replace(self.plan, treatments=treatments), pairs

    def _rig(self, name: str) -> list | None:
        camera = self.plan.dataset.cameras[name]
        if camera.registered or camera.rig is False:
            return None
        if isinstance(camera.rig, np.ndarray):
            return camera.rig.tolist()
        placements = (self._place(name, None, found).placement for found in self.plan.boards)
        return next((list(placement.homography) for placement in placements if placement.ok), None)

    def _place(self, name: str, rig: list | None, found: Surveyed) -> Pair:
        board, frame = found.board, self.plan.dataset.frame
        given = board.alignments.get(name)
        if given:
            given.check_fits(found.captures[name].shape, found.captures[frame].shape, board.id)
        elif self.plan.treatments[name].registered:
            homography = edge_to_edge(found.captures[name].shape, found.captures[frame].shape)
            placement = Placement.of(Alignment(homography, True, 1.0, "marked as registered"))
            return Pair(board.id, name, placement, key="registered", overlay=None)

        rasters = cache(lambda: (self.plan.raster(found, name), self.plan.raster(found, frame)))
        hint = Placement.of(given) if given else rig
        key = digest("alignment", self.plan.key(found, name), self.plan.key(found, frame), hint)
        placement = self.journal.once(
            key, Placement, lambda: Placement.of(given or search(*rasters(), rig))
        )
        overlay = overlay_path(self.page_folder, board.id, name, digest(key, placement))
        if not overlay.exists():
            save_overlay(overlay, *rasters(), placement.alignment)
        return Pair(board.id, name, placement, key, overlay)

    def _with_geometry(self, name: str, rig: list | None, pairs: list[Pair]) -> Preprocessing:
        ratios = [
            resolution_ratio(np.array(pair.placement.homography), found.captures[name].shape)
            for pair, found in zip(pairs, self.plan.boards, strict=True)
            if pair.placement.ok
        ]
        ratio = np.median(ratios or [np.ones(2)], axis=0).round(4)
        scale = self.plan.dataset.cameras[name].scale or nearest_scale(ratio)
        geometry = {"rig": rig, "ratio": ratio.tolist(), "scale": scale}
        return Preprocessing.model_validate(dict(self.plan.treatments[name]) | geometry)
