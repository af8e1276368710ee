import json
import zipfile

import cv2
import numpy as np
import pytest
import spectral
import yaml

from fusion.simulate.board import Board
from fusion.simulate.dataset import write_dataset
from fusion.simulate.materials import Material
from fusion.simulate.pcb_vision import write_pcb_vision


def cube(header, data=None):
    return spectral.envi.open(str(header), data and str(data))


def test_a_seed_decides_every_byte(tmp_path):
    def written(name, seed):
        folder = write_dataset(tmp_path / name, 2, seed, (32, 40), 8).parent
        return [path.read_bytes() for path in sorted(folder.rglob("*.*"))]

    assert written("a", 0) == written("b", 0) != written("c", 1)


@pytest.mark.parametrize("registered", [False, True])
def test_the_saved_homography_carries_the_photos_labels_onto_the_cubes(tmp_path, registered):
    path = write_dataset(tmp_path, 4, size=(48, 64), bands=8, registered=registered)
    truths = json.loads((tmp_path / "homographies.json").read_text())
    splits = yaml.safe_load(path.read_text())["splits"]
    assert [name for part in splits.values() for name in part] == list(truths)
    for name, truth in truths.items():
        labels, fine = (
            cv2.imread(f"{tmp_path}/{kind}/{name}.png", 0) for kind in ("labels", "photo_labels")
        )
        carried = cv2.warpPerspective(fine, np.array(truth), (64, 48), flags=cv2.INTER_NEAREST)
        assert set(labels.ravel()) == {0, 1, 2, 3}
        assert (carried == labels).mean() > 0.97


def test_spectra_follow_the_paper(tmp_path):
    write_dataset(tmp_path, 1)
    image = cube(tmp_path / "hsi/board01.hdr", tmp_path / "hsi/board01.bil")
    values, labels = image.open_memmap(), cv2.imread(f"{tmp_path}/labels/board01.png", 0)
    band = np.searchsorted(image.bands.centers, 700)
    medians = [np.median(values[labels == index, band]) for index in (1, 2, 3)]
    assert values.shape == (96, 128, 224)
    assert medians == pytest.approx([0.05, 0.52, 0.23], rel=0.2)


def test_each_decoy_fools_exactly_one_camera(tmp_path):
    board = Board(0, 1, (96, 128), 16, registered=True, complementary=True)
    board.write_photo(tmp_path / "photo.jpg")
    board.write_cube(tmp_path / "cube")
    fine = cv2.imread(f"{tmp_path}/photo.jpg", 0).astype("f4")
    coarse = cv2.resize(fine, (128, 96), interpolation=cv2.INTER_AREA)
    infrared = np.fromfile(tmp_path / "cube", "<f4").reshape(96, 16, 128)[:, 12]
    hatching = np.abs(fine - cv2.medianBlur(fine, 3))
    materials = np.arange(len(Material), dtype=np.uint8)

    def ratio(values, real, decoy):
        grid = (
            board.photo_labels(materials)
            if values.shape == fine.shape
            else board.cube_labels(materials)
        )
        return np.median(values[grid == real]) / np.median(values[grid == decoy]).clip(1e-3)

    chips, connectors = (
        (Material.CHIP, Material.DECOY_CHIP),
        (Material.CONNECTOR, Material.DECOY_CONNECTOR),
    )
    alike = [ratio(coarse, *chips), ratio(infrared, *chips), ratio(fine, *connectors)]
    assert alike == pytest.approx([1, 1, 1], abs=0.25)
    assert ratio(hatching, *chips) > 5
    assert ratio(infrared, *connectors) > 2


@pytest.mark.filterwarnings("ignore:Parameters with non-lowercase")
def test_the_replica_has_the_archives_irregularities(tmp_path):
    archive = write_pcb_vision(tmp_path, [1, 6, 46], bands=12, zipped=True)
    zipfile.ZipFile(archive).extractall(tmp_path / "opened")
    hsi = tmp_path / "opened/PCBDataset/HSI"

    assert (tmp_path / "opened/__MACOSX").is_dir()
    assert (hsi / ".DS_Store").exists()
    assert len(cube(hsi / "pcb1/pcb1.hdr").bands.centers) == 12
    assert cube(hsi / "pcb46/pcb46.hdr").bands.centers is None
    assert cube(hsi / "pcb1/pcb1.hdr").shape != cube(hsi / "pcb6/pcb6.hdr").shape
    general, monoseg = cube(hsi / "General_masks/1.HDR"), cube(hsi / "Monoseg_masks/mono1.hdr")
    assert 0 < np.count_nonzero(monoseg.read_band(0)) < np.count_nonzero(general.read_band(0))
    assert np.dtype(general.dtype) == np.uint8
    assert np.dtype(cube(hsi / "General_masks/6.HDR").dtype) == np.float32
