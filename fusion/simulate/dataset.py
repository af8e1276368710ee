"""Write a dataset of simulated boards as the files that real cameras give."""

from pathlib import Path

import yaml
from PIL import Image

from fusion.io.outputs import write_json, write_text
from fusion.simulate.board import Board
from fusion.simulate.headers import cube_fields, write_header
from fusion.simulate.materials import CLASSES, GENERAL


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
) -> Path:
    """Write `board01`, `board02`, ... and return the path of their `dataset.yaml`.

    The folder gets `rgb/ID.jpg`, `hsi/ID.hdr` with `hsi/ID.bil`, `labels/ID.png` on the cube's
    grid, `photo_labels/ID.png` on the photo's, and the true `homographies.json`. Sizes are
    (rows, columns).

    With `complementary`, neither camera suffices. Connectors have decoys that look the same in the
    photo, and ICs have decoys that differ only by lacking a hatching finer than a cube pixel.
    """
    folder = Path(folder)
    for name in ("rgb", "hsi", "labels", "photo_labels"):
        (folder / name).mkdir(parents=True, exist_ok=True)

    homographies = {}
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
        )
        board.write_photo(folder / f"rgb/{name}.jpg")
        board.write_cube(folder / f"hsi/{name}.bil")
        write_header(folder / f"hsi/{name}.hdr", cube_fields(board))
        Image.fromarray(board.cube_labels(GENERAL)).save(folder / f"labels/{name}.png")
        Image.fromarray(board.photo_labels(GENERAL)).save(folder / f"photo_labels/{name}.png")
        homographies[name] = board.homography.tolist()

    write_json(folder / "homographies.json", homographies)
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
