import json
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import spectral
from PIL import Image

from fusion.io import locations
from fusion.simulate.pcb_vision import write_pcb_vision
from fusion.store.building.prepare import prepare
from fusion.store.inspection import describe
from fusion.store.reader import Store
from registry import FusionError

BOARDS = [1, 4, 6, 18, 46, 47]


@pytest.fixture(scope="module")
def replica(tmp_path_factory):
    root = write_pcb_vision(tmp_path_factory.mktemp("replica"), BOARDS, bands=40)
    return root, Store(prepare(root.parent, root.parent / "x.h5").path)


def test_cubes_are_clipped_and_lose_ten_bands(replica, whole):
    root, store = replica
    assert store.simulated
    assert len(store.modalities["hsi"].wavelengths) == 30
    for board in ("1", "46"):
        cube = spectral.envi.open(str(root / f"HSI/pcb{board}/pcb{board}.hdr")).open_memmap()
        values = whole(store.scene(board, ["hsi"])).values["hsi"]
        np.testing.assert_array_equal(values, cube[..., 10:].clip(0, 1).astype(np.float16))


def test_both_label_sets_on_both_grids(replica):
    root, store = replica
    assert store.label_sets == ("general", "monoseg")
    assert store.label_grids("monoseg") == ("hsi", "rgb")
    for name, mask in (("general", "General_masks/6"), ("monoseg", "Monoseg_masks/mono6")):
        on_cube = np.fromfile(root / "HSI" / mask, "<f4")
        np.testing.assert_array_equal(store.labels("6", name).ravel(), on_cube)
        on_photo = Image.open(root / f"RGB/{name.title()}/6.png")
        np.testing.assert_array_equal(store.labels("6", name, "rgb"), on_photo)
    assert 0.85 < (store.labels("6", drawn_on="rgb") == store.labels("6")).mean() < 1
    mask = np.asarray(Image.open(root / "HSI/PCB_Masks/6.jpg")) > 127
    np.testing.assert_array_equal(store.board_mask("6"), mask)
    assert store.board_mask("6", "rgb")[store.labels("6", grid="rgb") > 0].mean() > 0.99


def test_the_zip_gives_the_folders_store(replica, tmp_path, whole):
    archive = write_pcb_vision(
        tmp_path, BOARDS, bands=40, monoseg_folder="Monoseg_mask", zipped=True
    )
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("PCBDataset/../../escaped.txt", "x")
    store = Store(prepare(archive, tmp_path / "out/x.h5").path)
    assert store.fingerprint == replica[1].fingerprint
    for name in ("rgb", "hsi"):
        ours, theirs = (
            whole(each.scene("47", [name])).values[name] for each in (store, replica[1])
        )
        np.testing.assert_array_equal(ours, theirs)
    assert not list(tmp_path.parent.rglob("escaped.txt"))


def test_a_damaged_zip_is_named(tmp_path):
    archive = write_pcb_vision(tmp_path, [1], bands=16, zipped=True)
    content = bytearray(archive.read_bytes())
    content[zipfile.ZipFile(archive).getinfo("PCBDataset/HSI/pcb1/pcb1").header_offset + 999] ^= 255
    for damaged, message in ((content, "Board 1: Cannot read"), (content[:-99], "PCBDataset.zip")):
        archive.write_bytes(damaged)
        with pytest.raises(FusionError, match=message):
            prepare(archive, tmp_path / "x.h5")


def test_the_published_splits(tmp_path):
    splits = describe(write_pcb_vision(tmp_path, size=(24, 32), bands=12)).splits
    sizes = {name: [len(boards) for boards in split.values()] for name, split in splits.items()}
    assert list(sizes.items()) == [("hsi", [18, 3, 30]), ("rgb", [33, 9, 11])]
    assert set(sum(splits["rgb"].values(), ())) - set(sum(splits["hsi"].values(), ())) == {
        "4",
        "35",
    }
    assert len(set(splits["rgb"]["train"]) & set(splits["hsi"]["test"])) == 19


def test_a_dataset_yaml_can_change_the_archives_description(replica, tmp_path):
    matrix = [[0.3, 0, 1], [0, 0.3, 2], [0, 0, 1]]
    keys = {
        "pcb_vision": str(replica[0]),
        "exclude": [4],
        "alignments": {1: {"rgb": {"matrix": matrix}}},
    }
    (tmp_path / "dataset.yaml").write_text(json.dumps(keys))
    store = Store(prepare(tmp_path, tmp_path / "x.h5").path)
    assert store.boards == ("1", "6", "18", "46", "47")
    assert store.homography("1", "rgb").tolist() == matrix


@pytest.mark.parametrize(("free", "times"), [(10**12, 1), (10**6, 4)])
def test_a_zipped_cube_is_unpacked_once_if_there_is_room(free, times, tmp_path, monkeypatch):
    archive, unpacked = write_pcb_vision(tmp_path, [1, 2], bands=48, zipped=True), []
    temporary, usage = locations._temporary, shutil.disk_usage(tmp_path)._replace(free=free)
    monkeypatch.setattr(locations, "_LEAST_KEPT_BYTES", 0)
    monkeypatch.setattr("fusion.store.building.journal._SMALL_BYTES", 0)
    monkeypatch.setattr(
        locations,
        "shutil",
        SimpleNamespace(disk_usage=lambda _: usage, copyfileobj=shutil.copyfileobj),
    )
    monkeypatch.setattr(
        locations,
        "_temporary",
        lambda size, file: unpacked.append(file.name) or temporary(size, file),
    )
    prepare(archive, tmp_path / "x.h5", skip_unaligned=True)
    assert unpacked.count("pcb1") == times
