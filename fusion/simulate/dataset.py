"""Write a dataset of simulated boards as the files that real cameras give."""

from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from fusion.io.outputs import write_json, write_text
from fusion.simulate.board import Board
from fusion.simulate.headers import cube_fields, write_header
from fusion.simulate.materials import CLASSES, GENERAL
from registry import FusionError

MOST_WANDER, STRONGEST_LENS = 16, 0.2


def write_dataset(
    folder: str | Path,
    boards: int = 16,
    seed: int = 0,
    size: tuple[int, int] = (96, 128),
    bands: int = 224,
    *,
    registered: bool = False,
    complementary: bool = False,
    photo_size: tuple[int, int] | None = None,
    wander: float = 0.0,
    lens: float = 0.0,
) -> Path:
    """Write `board01`, `board02`, ... and return the path of their `dataset.yaml`.

    The folder gets `rgb/ID.jpg`, `hsi/ID.hdr` with `hsi/ID.bil`, `labels/ID.png` on the cube's
    grid, `photo_labels/ID.png` on the photo's, and the true `homographies.json`. With `wander` or
    `lens`, no homography is true, and `points.json` has the same spots in both pictures.

    Args:
        folder: Where the files go. Any of the same names are replaced.
        boards: How many to write.
        seed: Decides everything about them.
        size: The cubes' rows and columns.
        bands: The cubes' bands, from 400 to 1000 nm.
        registered: The photo covers the cube edge to edge.
        complementary: Neither camera suffices. Connectors have decoys that look the same in the
            photo, and ICs have decoys that differ only by a hatching finer than a cube pixel.
        photo_size: The photos' rows and columns. By default, about three times the cubes'.
        wander: The most that the belt runs ahead or behind, in lines of the cube.
        lens: Radial distortion at the photo's corners: 0.05 is 5% barrel, and −0.05 pincushion.
    """
    if not (0 <= wander <= MOST_WANDER and abs(lens) <= STRONGEST_LENS):
        raise FusionError(
            f"wander={wander} and lens={lens} are out of range. Keep wander from 0 to "
            f"{MOST_WANDER} lines, and lens within ±{STRONGEST_LENS}."
        )
    folder = Path(folder)
    for name in ("rgb", "hsi", "labels", "photo_labels"):
        (folder / name).mkdir(parents=True, exist_ok=True)

    homographies, points = {}, {}
    for number in range(1, boards + 1):
        name = f"board{number:02}"
        board = Board(
            seed,
            number,
            size,
            bands,
            photo_size=photo_size,
            registered=registered,
            complementary=complementary,
            wander=wander,
            lens=lens,
        )
        board.write_photo(folder / f"rgb/{name}.jpg")
        board.write_cube(folder / f"hsi/{name}.bil")
        write_header(folder / f"hsi/{name}.hdr", cube_fields(board))
        Image.fromarray(board.cube_labels(GENERAL)).save(folder / f"labels/{name}.png")
        Image.fromarray(board.photo_labels(GENERAL)).save(folder / f"photo_labels/{name}.png")
        homographies[name] = board.homography.tolist()
        spots = np.mgrid[0.1:0.9:9j, 0.1:0.9:9j].reshape(2, -1).T * board.photo_size[::-1]
        points[name] = {"points": spots.tolist(), "frame_points": board.map_points(spots).tolist()}

    write_json(folder / "homographies.json", homographies)
    if wander or lens:
        write_json(folder / "points.json", points)
    description = {
        "classes": list(CLASSES),
        "modalities": {"rgb": "rgb/{id}.jpg", "hsi": "hsi/{id}.hdr"},
        "labels": "labels/{id}.png",
        "frame": "hsi",
        "registered": registered,
        "simulated": True,
        "splits": _splits(list(homographies)),
    }
    path = folder / "dataset.yaml"
    write_text(path, yaml.safe_dump(description, sort_keys=False, default_flow_style=None))
    return path


def _splits(names: list[str]) -> dict[str, list[str]]:
    """A quarter for test and an eighth for validation, once there are boards enough."""
    test = max(len(names) // 4, len(names) > 1)
    val = max(len(names) // 8, len(names) > 2)
    train = len(names) - val - test
    splits = {
        "train": names[:train],
        "val": names[train : train + val],
        "test": names[train + val :],
    }
    return {split: members for split, members in splits.items() if members}
