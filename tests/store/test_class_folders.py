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


PARTS = [(name, board, n) for name in ("ic", "led") for board in range(6) for n in range(3)]


def test_given_parts_that_share_a_board_are_refused(tmp_path):
    files = [
        f"{'train' if n else 'test'}/{name}/a{board}_{name}{n}.png" for name, board, n in PARTS
    ]
    with pytest.raises(FusionError, match="both of the group a0"):
        prepared(write(tmp_path / "parts", *files))


@pytest.mark.parametrize("first", ["cam", "line"])
def test_boards_that_cannot_be_told_are_asked_for(tmp_path, command, first):
    root = write(tmp_path / "parts", *(f"{c}/{first}{n}_a{b}_{n}{c}.png" for c, b, n in PARTS))
    status, _, said = command("prepare", root, "--out", tmp_path / "a.h5")
    assert status == 1 and "--group-by" in said

    assert command("prepare", root, "--out", tmp_path / "a.h5", "--group-by", "*_{group}_*")[0] == 0
    sides = [
        {s.split("_")[1] for s in own} for own in fusion.Store(tmp_path / "a.h5").split().values()
    ]
    assert all(sides) and sum(map(len, sides)) == 6
    assert len(fusion.prepare(root, tmp_path / "b.h5", group_by="none").split["test"]) == 7
    with pytest.raises(FusionError, match="does not match"):
        fusion.prepare(root, tmp_path / "c.h5", group_by="{group}-*")


@pytest.mark.parametrize(
    "folders",
    [
        ("leftImg8bit", "gtFine"),
        ("train/visible", "train/infrared"),
        ("site1/img", "site2/img"),
        ("train", "extra"),
        ("Fotos", "Masken"),
    ],
)
def test_a_layout_that_we_do_not_know_is_not_read_as_classes(tmp_path, folders):
    for board, n in np.ndindex(3, 2):
        photo = np.random.default_rng([board, n]).integers(255, size=(9, 12, 3), dtype="u1")
        second = photo // 128 if "Masken" in folders else photo[::-1]
        for name, pixels in zip(folders, (photo, second), strict=True):
            (tmp_path / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / name / f"a{board}_{n}.png")
    with pytest.raises(FusionError, match=r"write a dataset\.yaml"):
        prepared(tmp_path)


@pytest.mark.parametrize(
    "classes", [("class_1", "class_2"), ("label0", "solder_mask"), ("ir", "led")]
)
def test_classes_and_boards_may_have_ordinary_names(tmp_path, classes):
    files = [f"{name}/IMG_{board}/1.png" for name in classes for board in range(3)]
    assert prepared(write(tmp_path / "parts", *files)).box_classes == classes
