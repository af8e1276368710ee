"""The connected regions of a label map, and where on each a probe should aim."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True, slots=True)
class Component:
    """Positions are in pixels from the top left. The box ends before `x2` and `y2`.

    The probe point is the pixel farthest from the region's edges and holes, and `probe_radius` is
    that distance.
    """

    label: str
    x1: int
    y1: int
    x2: int
    y2: int
    centroid_x: float
    centroid_y: float
    area_px: int
    area_mm2: float | None
    confidence: float
    probe_x: int
    probe_y: int
    probe_radius: float


def find_components(
    labels: np.ndarray,
    confidence: np.ndarray,
    names: Mapping[int, str],
    pixel_area_mm2: float | None = None,
) -> list[Component]:
    """The 8-connected regions of each class in `names`, class by class and the largest first."""
    found: list[Component] = []
    for label, name in names.items():
        found += _regions((labels == label).view(np.uint8), confidence, name, pixel_area_mm2)
    return found


def _regions(
    mask: np.ndarray, confidence: np.ndarray, name: str, pixel_area: float | None
) -> Iterator[Component]:
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return
    # The empty border makes the picture's edge an edge of the region too.
    mask = np.pad(mask[top : top + height, left : left + width], 1)
    left, top = left - 1, top - 1
    count, regions, stats, centroids = cv2.connectedComponentsWithStats(mask, connectivity=8)
    inside = np.flatnonzero(mask.view(bool))
    owners = regions.ravel()[inside]
    del regions

    within = confidence[top + 1 : top + 1 + height, left + 1 : left + 1 + width]
    sums = np.bincount(owners, within[mask[1:-1, 1:-1].view(bool)], count)
    probes, radii = _deepest(mask, inside, owners, centroids)

    order = np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable") + 1
    stats[:, :2] += (left, top)
    columns = (
        stats[order],
        (centroids[order] + (left, top)).round(2),
        (sums[order] / stats[order, cv2.CC_STAT_AREA]).round(3),
        probes[order - 1] + (left, top),
        radii[order].astype(float).round(2),
    )
    for box, centroid, sure, probe, radius in zip(*(c.tolist() for c in columns), strict=True):
        x, y, across, down, area = box
        yield Component(
            label=name,
            x1=x,
            y1=y,
            x2=x + across,
            y2=y + down,
            centroid_x=centroid[0],
            centroid_y=centroid[1],
            area_px=area,
            area_mm2=pixel_area and round(area * pixel_area, 6),
            confidence=sure,
            probe_x=probe[0],
            probe_y=probe[1],
            probe_radius=radius,
        )


def _deepest(
    mask: np.ndarray, inside: np.ndarray, owners: np.ndarray, centroids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each region's deepest (x, y) and depth. Of equally deep pixels, that nearest the centroid."""
    depths = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE).ravel()[inside]
    radii = np.zeros(len(centroids), np.float32)
    np.maximum.at(radii, owners, depths)

    is_deepest = depths == radii[owners]
    points = np.column_stack(np.divmod(inside[is_deepest], mask.shape[1])[::-1])
    owners = owners[is_deepest]
    order = np.lexsort((np.square(points - centroids[owners]).sum(1), owners))
    _, first = np.unique(owners[order], return_index=True)
    return points[order[first]], radii
