"""A small simulated replica of the PCB-Vision archive, irregularities included."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fusion.io.outputs import write_json, write_text
from fusion.simulate.board import Board
from fusion.simulate.headers import cube_fields, layout_fields, write_header
from fusion.simulate.materials import GENERAL, MONOSEG, ON_BOARD

_FLOAT_MASKS = {6}
_NO_WAVELENGTHS = {46, 47}


def write_pcb_vision(
    folder: str | Path,
    boards: Iterable[int] = range(1, 54),
    seed: int = 0,
    size: tuple[int, int] = (48, 64),
    bands: int = 224,
    *,
    monoseg_folder: str = "Monoseg_masks",
    zipped: bool = False,
) -> Path:
    """Write `folder/PCBDataset` and return it, or with `zipped` its zip file.

    Cubes are up to a quarter larger than `size`, each by another amount. The true homographies go
    to `folder/homographies.json`. The archive also spells `monoseg_folder` as `Monoseg_mask`.
    """
    folder = Path(folder)
    root = folder / "PCBDataset"
    homographies = {}
    for number in boards:
        growth = np.random.default_rng([seed, number, 3]).uniform(1, 1.25, 2)
        board = Board(seed, number, (int(size[0] * growth[0]), int(size[1] * growth[1])), bands)
        _write_photo_side(root / "RGB", number, board)
        _write_cube_side(root / "HSI", number, board, monoseg_folder)
        homographies[str(number)] = board.homography.tolist()
    write_json(folder / "homographies.json", homographies)
    write_text(root / "SIMULATED.txt", "These boards are simulated. They are not PCB-Vision.\n")

    for litter in (".DS_Store", "RGB/.DS_Store", "HSI/.DS_Store", "HSI/General_masks/.DS_Store"):
        _made(root / litter).write_bytes(b"\0\0\0\1Bud1")
    for twin in ("RGB/._1.jpg", "HSI/pcb1/._pcb1.hdr", "HSI/General_masks/._1.HDR"):
        _made(folder / "__MACOSX/PCBDataset" / twin).write_bytes(b"\0\5\26\7Mac OS X")
    return _zip(folder, root) if zipped else root


def _write_photo_side(folder: Path, number: int, board: Board) -> None:
    board.write_photo(_made(folder / f"{number}.jpg"))
    for name, classes in (("General", GENERAL), ("Monoseg", MONOSEG)):
        # The archive's two grids were labelled separately and disagree, so these are drawn looser.
        labels = cv2.dilate(board.photo_labels(classes), np.ones((3, 3), np.uint8))
        Image.fromarray(labels).save(_made(folder / f"{name}/{number}.png"))


def _write_cube_side(folder: Path, number: int, board: Board, monoseg_folder: str) -> None:
    cube = _made(folder / f"pcb{number}/pcb{number}")
    board.write_cube(cube)
    fields = cube_fields(board)
    wavelengths = {key.capitalize(): fields.pop(key) for key in ("wavelength units", "wavelength")}
    write_header(
        cube.with_suffix(".hdr"), fields | ({} if number in _NO_WAVELENGTHS else wavelengths)
    )

    _write_mask(folder / f"General_masks/{number}.HDR", number, board.cube_labels(GENERAL))
    _write_mask(folder / f"{monoseg_folder}/mono{number}.hdr", number, board.cube_labels(MONOSEG))
    on_board = board.cube_labels(ON_BOARD) * 255
    Image.fromarray(on_board).save(_made(folder / f"PCB_Masks/{number}.jpg"))


def _write_mask(header: Path, number: int, labels: np.ndarray) -> None:
    is_float = number in _FLOAT_MASKS
    labels.astype("<f4" if is_float else np.uint8).tofile(_made(header).with_suffix(""))
    fields = layout_fields(labels.shape, 1, data_type=4 if is_float else 1) | {"interleave": "bsq"}
    if not is_float:
        fields |= {"header offset": 0, "File Type": "ENVI Classification", "classes": 4}
    write_header(header, fields)


def _zip(folder: Path, root: Path) -> Path:
    staging = folder / "archive"
    staging.mkdir()
    for part in (root, folder / "__MACOSX"):
        part.rename(staging / part.name)
    archive = shutil.make_archive(str(root), "zip", staging)
    shutil.rmtree(staging)
    return Path(archive)


def _made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
