import json

import numpy as np
import pytest

from fusion.store.building.splits import completed
from fusion.store.sources.grouping import by_name
from fusion.store.sources.names import Names, part_named
from registry import FusionError

SPLIT = {"train": ("a", "b", "c"), "val": ("d",), "test": ("e",)}


def write(folder, files):
    for name, text in files.items():
        (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        (folder.path / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def test_a_store_may_only_test(folder):
    store = folder.store(splits={"test": ["a", "b"]})
    assert store.split() == {"train": (), "val": (), "test": ("a", "b")}


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": "a\nb\nc", "val.txt": "d", "test.txt": "e", "train_log.txt": "loss 0.1"},
        {
            "trainval.txt": "a\nb\nc\nd",
            "Validation.TXT": "d\r\n".encode("utf-16"),
            "testing.lst": "e",
        },
        {"splits/dev_ids.txt": "D.PNG", "splits/holdout.csv": "file;class\nC:\\rgb\\e.png;ic\n"},
        {
            "lists/val_list.txt": "./rgb/d.png labels/d.png",
            "lists/test_list.txt": "# held out\ne 1",
        },
        {"split.csv": ",id,set\n0,a,train\n1,b,train\n2,c,Train\n3,d,valid\n4,e,test\n"},
        {"splits.json": json.dumps({"train": [*"abc"], "validation": ["d"], "test": ["e.jpg"]})},
    ],
)
def test_a_split_that_lies_beside_the_files_is_used(folder, files):
    write(folder, files)
    assert folder.store().split() == SPLIT


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"test.txt": "x\ny"}, "names no sample"),
        ({"test.txt": "bb\na"}, "names bb, which is no sample"),
        ({"train.txt": "a\nb", "test.txt": "b"}, "put b in two parts"),
        ({"splits/first.txt": "a\nb", "splits/second.txt": "c"}, "does not say whether"),
        ({"split.csv": "a,0\nb,1"}, "does not say whether"),
    ],
)
def test_a_split_that_is_not_understood_is_not_passed_over(folder, files, cause):
    write(folder, files)
    with pytest.raises(FusionError, match=cause):
        folder.store()


def test_other_files_are_not_taken_for_a_split(folder):
    others = {
        "eval_results.csv": "a,0.5\nb,0.7",
        "train_notes.txt": b'"\0',
        "other_split.yaml": "modalities: {rgb: x}",
        "datasets/more/test.txt": "x",
    }
    drawn = folder.store().split()
    write(folder, others)
    assert folder.store().split() == drawn


def test_a_sample_in_no_list_is_not_trained_on(folder):
    write(folder, {"train.txt": "a\nb", "val.txt": "d", "test.txt": "e"})
    assert folder.store().split() == SPLIT | {"train": ("a", "b")}


def test_a_name_that_fits_two_samples_names_neither():
    names = Names({"x/007": ["/set/x/007.png"], "y/007": ["/set/y/007.png"], "008": []})
    found = map(names.find, ["007.png", "D:\\old\\Y\\007.jpg", "8", "1a2b3c4d-008.jpg"])
    assert list(found) == [None, "y/007", "008", "008"]


def test_parts_are_told_from_other_words():
    names = ["instances_val2017", "obj_Test_data", "train_val", "x_eval", "eval_boards", "contest"]
    assert list(map(part_named, names)) == ["val", "test", "trainval", "val", None, None]


def test_splits_may_name_lists(folder):
    write(folder, {"one.txt": "id\na\nb.png\nc"})
    assert folder.store(splits={"train": "one.txt", "val": "d", "test": ["e"]}).split() == SPLIT


def test_folders_named_as_parts_are_the_split(folder):
    for part, samples in SPLIT.items():
        for sample in samples:
            (folder.path / part).mkdir(exist_ok=True)
            (folder.path / f"rgb/{sample}.png").rename(folder.path / f"{part}/{sample}.png")
    folder.options("rgb", path="*/{id}.png")
    (folder.path / "labels").rename(folder.path / "train/labels")
    assert folder.store(labels="train/labels/{id}.png").split() == SPLIT


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ("a_top a-Bottom2 a_back_rescan top/a a_top_rgb b", "a a a a a_rgb b"),
        ("a_scan1 a_scan_2 a b_crop_3_4 b_jpg.rf.9f c", "a a a b b c"),
        ("pcb_scan1 pcb_scan2 pcb_scan3", "pcb_scan1 pcb_scan2 pcb_scan3"),
        ("pcb_top_1 pcb_bottom_1 pcb_top_2", "pcb_1 pcb_1 pcb_2"),
        ("laptop_1 top a_backplane scan_1 MLBS_1", "laptop_1 top a_backplane scan_1 MLBS_1"),
    ],
)
def test_sides_rescans_and_crops_are_told_from_other_names(names, groups):
    assert by_name(names.split()) == groups.split()


def test_a_dataset_yaml_groups_by_name_unless_told_otherwise(folder):
    for sample in ("a_bottom", "x_1", "x_2"):
        folder.add(sample)
    splits = {"train": ["a", "b", "x_1"], "val": ["c"], "test": ["a_bottom", "x_2"]}
    with pytest.raises(FusionError, match="a and a_bottom are both of the group a"):
        folder.store(splits=splits)
    assert folder.store(group_by="none").split()["test"] == ("a_bottom", "x_2")
    with pytest.raises(FusionError, match="x_1 and x_2 are both of the group x"):
        folder.store(group_by="{group}_*", splits={"train": ["x_1"], "test": ["x_2"]})


def test_a_drawn_split_stays_when_labels_change_and_samples_are_added(folder):
    for sample in range(10):
        folder.add(str(sample))
    first = folder.store().split()
    for sample in first["test"]:
        folder.set_labels(sample, np.zeros((6, 8), np.uint8))
    assert folder.store().split() == first

    for sample in range(10, 20):
        folder.add(str(sample))
    folder.add(f"{first['test'][0]}_rescan")
    grown = folder.store().split()
    assert all(set(first[part]) < set(grown[part]) for part in first)
    assert [len(samples) for samples in grown.values()] == [16, 4, 6]
    assert f"{first['test'][0]}_rescan" in grown["test"]
    assert folder.store(split_seed=1).split() != grown


def test_no_sample_changes_part_as_a_dataset_grows():
    random = np.random.default_rng(0)
    counts, groups, earlier = {}, {}, {}
    for size in (4, 5, 9, 30):
        for sample in map(str, range(len(counts), size)):
            counts[sample], groups[sample] = random.integers(0, 9, 3), sample
        split = completed({}, counts, groups, 0, earlier)
        now = {sample: part for part, samples in split.items() for sample in samples}
        assert now.keys() == counts.keys() and earlier.items() <= now.items()
        assert len(split["test"]) == max(1, round(0.2 * size))
        earlier = now
