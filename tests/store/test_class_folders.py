import numpy as np
import pytest
from PIL import Image

import fusion
from registry import FusionError


def write(root, *paths):
    for number, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number).integers(255, size=(9, 12 + number, 3))
        Image.fromarray(np.uint8(pixels)).save(root / path)
    return root


def prepared(root):
    fusion.prepare(root, root.with_suffix(".h5"))
    return fusion.Store(root.with_suffix(".h5"))


def test_a_folder_inside_a_class_keeps_its_board_on_one_side_of_the_split(tmp_path):
    files = [f"{name}/board{board}/1.png" for name in ("led", "=ic") for board in range(6)]
    store = prepared(write(tmp_path / "parts", *files, ".hidden/1.png"))

    assert store.box_classes == ("=ic", "led")
    assert store.boxes("led/board0/1").rows().tolist() == [[0, 0, 12, 9, 1]]
    sides = [{store.group(board) for board in boards} for boards in store.split().values()]
    assert all(sides)
    assert sum(map(len, sides)) == 6


def test_given_splits_are_kept(tmp_path):
    files = [f"{p}/{name}/{p}{name}.JPG" for p in ("train", "valid", "test") for name in "ab"]
    split = prepared(write(tmp_path / "parts", *files)).split()
    assert split == {
        "train": ("traina", "trainb"),
        "val": ("valida", "validb"),
        "test": ("testa", "testb"),
    }


def test_photos_and_masks_are_not_taken_for_two_classes(tmp_path):
    with pytest.raises(FusionError, match=r"write a dataset\.yaml"):
        prepared(write(tmp_path / "boards", "Images/1.png", "masks/1.png"))


def test_a_name_that_begins_with_its_board_keeps_that_on_one_side_of_the_split(tmp_path):
    files = [
        f"{c}/b{board}_{c}{n}.png" for c in ("led", "ic") for board in range(6) for n in (1, 2)
    ]
    store = prepared(write(tmp_path / "parts", *files))

    sides = [{board[:2] for board in boards} for boards in store.split().values()]
    assert all(sides)
    assert sum(map(len, sides)) == 6
