"""Modalities of several files or of some bands, and datasets of arrays in memory."""

import numpy as np
import pytest

import fusion
from fusion.io.envi import write_envi
from fusion.io.georeferencing import write_geotiff
from fusion.store.files import open_scene
from registry import FusionError, Georeference


def with_second_photo(folder):
    after = {board: photo[::-1, :, 0] for board, photo in folder.photos.items()}
    for board, photo in after.items():
        folder.picture(f"after/{board}.png", photo)
    folder.options("rgb", path=["rgb/{id}.png", "after/{id}.png"])
    return after, [folder.path / "rgb/a.png", folder.path / "after/a.png"]


def test_stacked_pictures_stay_pictures(folder, whole):
    after, files = with_second_photo(folder)
    store, expected = folder.store(), np.dstack([folder.photos["a"], after["a"]])
    assert (store.modalities["rgb"].parts, store.modalities["rgb"].is_8_bit) == ((3, 1), True)
    scenes = [open_scene({"rgb": given}, store.preparation) for given in (files, expected)]
    for scene in (store.scene("a", ["rgb"]), *scenes):
        np.testing.assert_array_equal(whole(scene).values["rgb"], expected, strict=True)

    for wrong, message in ((files[0], "2 files a sample"), (files[::-1], "order of dataset")):
        with pytest.raises(FusionError, match=message):
            open_scene({"rgb": wrong}, store.preparation)


def test_one_damaged_file_of_a_stack_is_named(folder):
    after, _ = with_second_photo(folder)
    folder.picture("after/b.png", after["b"] * 0)
    folder.picture("after/c.png", after["c"][1:])
    with pytest.raises(FusionError, match=r"(?s)after/c\.png is 11 x 16.*after/b\.png is blank"):
        folder.store()


def test_stacked_cubes_are_each_scaled_by_their_own_header(folder, whole):
    for board, cube in folder.cubes.items():
        counts, fields = (cube[..., :4] * 10000).astype("u2"), {"reflectance scale factor": 10000}
        write_envi(folder.path / f"swir/{board}.hdr", counts, [1.1, 1.2, 1.3, 1.4], fields=fields)
    folder.options("hsi", path=["hsi/{id}.hdr", "swir/{id}.hdr"], drop_bands=[41])
    store = folder.store()
    assert store.modalities["hsi"].wavelengths[39:] == (985, 1100, 1300, 1400)
    stored = whole(store.scene("a", ["hsi"])).values["hsi"]
    np.testing.assert_allclose(stored, folder.cubes["a"][..., [*range(40), 0, 2, 3]], atol=1e-3)
    files = [folder.path / "hsi/a.hdr", folder.path / "swir/a.hdr"]
    np.testing.assert_array_equal(
        whole(open_scene({"hsi": files}, store.preparation)).values["hsi"], stored
    )


def test_a_second_camera_in_the_alpha_band(folder, whole):
    for board, photo in folder.photos.items():
        thermal = np.where(folder.random.random((6, 8)) < 0.5, 0, photo[6:, 8:, 0])
        frame = np.dstack([photo[:6, :8], thermal])
        path = folder.picture(f"frames/{board}.png", frame)
    bands = {"rgb": [2, 1, 0], "thermal": [3]}
    modalities = {name: {"path": "frames/{id}.png", "bands": own} for name, own in bands.items()}
    store = folder.store(modalities=modalities, frame="thermal")

    scenes = [
        open_scene({"rgb": path, "thermal": one}, store.preparation) for one in (path, thermal)
    ]
    for window in map(whole, (store.scene(board, list(bands)), *scenes)):
        assert window.valid.all()
        for name, own in bands.items():
            np.testing.assert_array_equal(window.values[name], frame[..., own], strict=True)


def test_georeferencing_is_kept_and_must_agree(folder):
    def save(board, east):
        coarse, fine = Georeference((2, 0, 0, 0, -2, 0)), Georeference((1, 0, east, 0, -1, 0))
        write_geotiff(folder.path / f"hsi/{board}.tif", folder.cubes[board], coarse)
        write_geotiff(folder.path / f"rgb/{board}.tif", folder.photos[board], fine)
        return coarse

    place = [save(board, 0) for board in folder.cubes][-1]
    store = folder.store(modalities={"rgb": "rgb/{id}.tif", "hsi": "hsi/{id}.tif"})
    files = {name: folder.path / f"{name}/b.tif" for name in ("rgb", "hsi")}
    assert store.georeference("b") == place
    assert open_scene({"rgb": files["rgb"]}, store.preparation).georeference == place

    save("b", 8)
    for refused in (folder.store, lambda: open_scene(files, store.preparation)):
        with pytest.raises(FusionError, match=r"georeferencing.* 4 pixels"):
            refused()


def test_arrays_give_the_store_that_their_files_give(folder, tmp_path, whole):
    hsi = {"arrays": folder.cubes, "wavelengths": folder.wavelengths}
    keys = folder.keys | {"modalities": {"rgb": folder.photos, "hsi": hsi}, "labels": folder.labels}
    assert fusion.prepare(keys, tmp_path / "new/s.h5").changed
    assert not fusion.prepare(keys, tmp_path / "new/s.h5").changed
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["s.h5"]

    store, expected = fusion.Store(tmp_path / "new/s.h5"), folder.store()
    assert (store.modalities, store.split()) == (expected.modalities, expected.split())
    np.testing.assert_array_equal(store.labels("d"), folder.labels["d"])
    for name, values in whole(expected.scene("d", ["rgb", "hsi"])).values.items():
        np.testing.assert_array_equal(whole(store.scene("d", [name])).values[name], values)


def test_arrays_without_labels_and_a_message_in_their_terms(folder, tmp_path):
    cubes = np.stack(list(folder.cubes.values()))
    store = fusion.Store(fusion.prepare({"modalities": {"hsi": cubes}}, tmp_path / "s.h5").path)
    assert (store.boards, store.label_sets) == (("0", "1", "2", "3", "4"), ())
    assert "5 boards" in fusion.inspect(store.path).text()

    cubes[3] = 0
    with pytest.raises(FusionError, match=r"modalities\.hsi\['3'\] is blank"):
        fusion.prepare({"modalities": {"hsi": cubes}}, tmp_path / "other.h5")
