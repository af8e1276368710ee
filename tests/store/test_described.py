import shutil
import unicodedata

import numpy as np
import pytest

from fusion.io.envi import write_envi
from registry import FusionError

IDS = ("a", "b", "c", "d", "e")


def test_boards_are_found_from_the_patterns(folder):
    folder.add("board [10] é")
    folder.add("board [9]")
    (folder.path / "rgb/a.png").rename(folder.path / "rgb/a.PNG")
    photo = folder.path / "rgb/board [10] é.png"
    photo.rename(photo.with_name(unicodedata.normalize("NFD", photo.name)))
    (folder.path / "rgb/._b.png").write_bytes(b"\0")
    assert folder.store().boards == ("a", "b", "board [9]", "board [10] é", "c", "d", "e")


def test_masks_beside_their_photos_are_no_boards(folder):
    for board in IDS:
        (folder.path / f"labels/{board}.png").rename(folder.path / f"rgb/{board}_mask.png")
    folder.options("rgb", path="rgb\\{id}.*")
    assert folder.store(labels="rgb/{id}_mask.png").boards == IDS


def test_ids_are_kept_as_typed(folder):
    for board in ("007", "1.10", "no"):
        folder.add(board)
    store = folder.store("splits: {train: [007], val: [1.10], test: [no]}")
    assert store.split() == {"train": ("007",), "val": ("1.10",), "test": ("no",)}
    np.testing.assert_array_equal(store.labels("1.10"), folder.labels["1.10"])


def test_every_problem_is_listed_at_once_and_nothing_is_written(folder):
    (folder.path / "rgb/a.png").unlink()
    (folder.path / "hsi/b.raw").write_bytes(b"short")
    folder.set_labels("c", np.full((6, 8), 9, np.uint8))
    folder.set_labels("d", np.zeros((12, 16), np.uint8))
    shutil.copy(folder.path / "hsi/d.raw", folder.path / "hsi/e.raw")
    with pytest.raises(FusionError) as error:
        folder.store(splits={"train": ["a", "b", "c"], "val": ["d"], "test": ["e", "a"]})
    for part in (
        "6 problems",
        "a.png does not exist",
        "cut short",
        "c.png holds 9",
        "drawn on rgb",
        "d and e have the same hsi pixels",
        "Board a is in both train and test",
    ):
        assert part in str(error.value)
    assert not folder.out.exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"registerd": True}, "Did you mean 'registered'"),
        ({"modalities": {"hsi": {"path": "x", "drop_band": [1]}}}, "Did you mean 'drop_bands'"),
        ({"modalities": {"hsi": {"path": "x", "scale": 10000}}}, "divide_by"),
        ({"modalities": {"../x": "x"}}, "a name begins"),
        ({"modalities": {"hsi": "nowhere/{id}.hdr"}, "labels": None}, "finds no board"),
        ({"modalities": {"hsi": "hsi/a.hdr"}}, "same hsi pixels"),
        ({"modalities": {"hsi": {"path": "hsi/{id}.hdr", "drop_bands": [40]}}}, "0 to 39"),
        ({"frame": "hs"}, "Did you mean 'hsi'"),
        ({"classes": ["a", "a"]}, "twice"),
        ({"classes": None}, "classes"),
        ({"ignore": 0}, "two things"),
        ({"version": 2}, "version"),
        ({"splits": {"train": ["a", "z"]}}, "z.png does not exist"),
        ({"splits": {"train": ["a"], "tset": ["b"]}}, "Did you mean 'test'"),
        ({"splits": {"train": ["a"], "test": ["b"]}, "groups": {"g": ["a", "b"]}}, "group g"),
        ({"splits": {"train": ["a", "b"]}, "unlabelled": ["b"]}, "can be in no split"),
        ({"groups": {"g": ["a", "z"]}}, "no such board"),
        ({"exclude": ["z"]}, "no such board"),
        ({"alignments": {"a": {"rgb": {"matrix": [[1, 2]]}}}}, "Board a: The matrix"),
        ({"rig": "absent.json"}, "rig: Cannot read"),
    ],
)
def test_a_wrong_description_names_its_cause(folder, keys, message):
    with pytest.raises(FusionError, match=message):
        folder.store(**keys)


def test_classes_by_value_with_the_background_ignored(folder):
    store = folder.store(classes={"capacitor": 2, "ic": 1}, ignore=0)
    np.testing.assert_array_equal(store.labels("a"), np.array([255, 1, 0])[folder.labels["a"]])


def test_classes_by_colour(folder):
    colours = np.array([[0, 0, 0], [255, 0, 0], [1, 2, 3]], np.uint8)
    for board, labels in folder.labels.items():
        folder.picture(f"labels/{board}.png", colours[labels])
    store = folder.store(classes={"others": "black", "ic": "#ff0000", "capacitor": [1, 2, 3]})
    np.testing.assert_array_equal(store.labels("a"), folder.labels["a"])


def test_unlabelled_boards_are_stored_but_in_no_split(folder):
    (folder.path / "labels/e.png").unlink()
    with pytest.raises(FusionError, match="unlabelled"):
        folder.store()
    store = folder.store(unlabelled=["e"], exclude=["d"])
    assert store.boards == ("a", "b", "c", "e")
    assert sorted(sum(store.split().values(), ())) == ["a", "b", "c"]


def test_a_dataset_without_labels(folder):
    store = folder.store(labels=None, classes=None)
    assert (store.boards, store.label_sets, store.label_grids()) == (IDS, (), ())


def test_a_drawn_split_keeps_groups_whole_and_spreads_a_rare_class(folder):
    for board in range(30):
        folder.add(str(board))
    for board, labels in folder.labels.items():
        folder.set_labels(board, labels if board in ("0", "2", "4") else labels % 2)
    groups = {f"g{n}": [str(n), str(n + 1)] for n in range(0, 30, 2)}

    split = folder.store(groups=groups).split()
    assert sorted(sum(split.values(), ())) == sorted(folder.labels)
    for boards in split.values():
        assert len({"0", "2", "4"} & set(boards)) == 1
        assert all((first in boards) == (second in boards) for first, second in groups.values())
    folder.out.unlink()
    assert folder.store().split() == split != folder.store(split_seed=1).split()


def test_validation_is_taken_from_train_when_it_is_not_given(folder):
    split = folder.store(splits={"train": ["a", "b", "c", "d"], "test": ["e"]}).split()
    assert (len(split["train"]), len(split["val"]), split["test"]) == (3, 1, ("e",))


def test_the_labels_size_tells_a_bare_arrays_band_axis(folder, whole):
    for board, cube in folder.cubes.items():
        np.save(folder.path / f"hsi/{board}.npy", cube.transpose(2, 0, 1))
    folder.options("hsi", path="hsi/{id}.npy", wavelengths=folder.wavelengths.tolist())
    store = folder.store()
    assert store.modalities["hsi"].wavelengths == tuple(folder.wavelengths)
    values = whole(store.scene("a", ["hsi"])).values["hsi"]
    np.testing.assert_array_equal(values, folder.cubes["a"].astype(np.float16))


def test_a_coarser_second_cube_is_brought_up_to_the_frame(folder, whole):
    for index, board in enumerate(IDS):
        write_envi(folder.path / f"swir/{board}.hdr", np.full((3, 4, 130), index + 1, np.int16))
    folder.keys["modalities"]["swir"] = "swir/{id}.hdr"
    store = folder.store()
    assert {name: m.scale for name, m in store.modalities.items()} == {
        "rgb": 2,
        "hsi": 1,
        "swir": 1,
    }
    window = whole(store.scene("c", ["swir"]))
    np.testing.assert_array_equal(window.values["swir"], np.full((6, 8, 130), 3))
    assert window.valid.all()
