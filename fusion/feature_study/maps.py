"""A held-out board's components, as a forest on the best few features draws them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fusion.data.selection import Selection
from fusion.feature_study.families import extractors_for
from fusion.feature_study.findings import Finding
from fusion.feature_study.sampling import Places, component_mask, describe, every_cell
from fusion.tracking.pictures import board_picture
from registry.feature import Column

PICTURE_SIDE = 900
CELLS_AT_ONCE = 8192


@dataclass(frozen=True)
class ComponentMap:
    board: str
    jpegs: dict[str, bytes]


def component_map(
    selection: Selection,
    wanted: Sequence[int],
    columns: Sequence[Column],
    finding: Finding,
    board: str,
) -> ComponentMap:
    size, mask = finding.summary.size, component_mask(selection, board, wanted)
    families = list(dict.fromkeys(column.family for column in columns))
    needed = [name for name in families if any(columns[i].family == name for i in finding.few)]
    extractors = extractors_for(selection.modalities, needed)
    computed = [index for index, column in enumerate(columns) if column.family in needed]
    few = [computed.index(index) for index in finding.few]

    grid = [side // size for side in mask.shape]
    cells = every_cell(grid)
    coverage = []
    for own in np.split(cells, range(CELLS_AT_ONCE, len(cells), CELLS_AT_ONCE)):
        table = describe(selection, extractors, [Places(board, size, own, np.empty(0))])
        coverage.append(finding.few_forest.predict(table[:, few]))
    levels = np.rint(255 * np.concatenate(coverage)).astype(np.uint8).reshape(grid)
    found = np.pad(
        levels.repeat(size, 0).repeat(size, 1), [(0, side % size) for side in mask.shape]
    )

    photo = cv2.cvtColor(board_picture(selection, board, PICTURE_SIDE), cv2.COLOR_RGB2BGR)
    pictures = {"The board": photo}
    for title, shares in (("Labelled", (mask == 1) * np.uint8(255)), ("Predicted", found)):
        small = cv2.resize(shares, photo.shape[1::-1], interpolation=cv2.INTER_AREA)
        pictures[title] = cv2.applyColorMap(small, cv2.COLORMAP_VIRIDIS)
    return ComponentMap(
        board, {k: cv2.imencode(".jpg", v)[1].tobytes() for k, v in pictures.items()}
    )
