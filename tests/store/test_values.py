import pickle

import h5py
import numpy as np
import pytest

from fusion.store.reader import Store
from registry import FusionError


def real(store, board, name, whole):
    scene = store.scene(board, [name])
    return whole(scene).values[name] * np.float64(scene.gains[name])


def test_a_window_holds_the_files_values(folder):
    store = pickle.loads(pickle.dumps(folder.store()))
    scene = store.scene("b", ["rgb", "hsi"])
    window = scene.read(slice(1, 4), slice(2, 8))
    np.testing.assert_array_equal(window.values["rgb"], folder.photos["b"][2:8, 4:16], strict=True)
    np.testing.assert_array_equal(
        window.values["hsi"], folder.cubes["b"][1:4, 2:8].astype("f2"), strict=True
    )
    assert scene.gains == {"rgb": 1 / 255, "hsi": 1}
    assert window.valid.shape == (3, 6) and window.valid.all()
    np.testing.assert_array_equal(
        store.labels("b", grid="rgb"), np.kron(folder.labels["b"], [[1, 1], [1, 1]])
    )
    with h5py.File(store.path) as file:
        np.testing.assert_array_equal(file["boards/1/aligned/rgb/values"], folder.photos["b"])


@pytest.mark.parametrize(
    ("change", "fields", "kept"),
    [
        (lambda cube: (cube * 65535).astype("u2"), {}, "uint16"),
        (lambda cube: (cube * 65535).astype(">u2"), {"reflectance scale factor": 65535}, "uint16"),
        (lambda cube: (cube * 9000 - 50).astype("i2"), {"reflectance scale factor": 1e4}, "int16"),
        (lambda cube: (cube * 1e6).astype("i4"), {}, "float32"),
        (lambda cube: cube * 1e5, {}, "float32"),
        (lambda cube: cube * 1e-7, {}, "float32"),
        (lambda cube: cube * 1e-3 + 1, {}, "float32"),
    ],
)
def test_what_float16_would_damage_is_kept_exactly(folder, whole, change, fields, kept):
    for board, cube in folder.cubes.items():
        folder.set_cube(board, change(cube), **fields)
    store = folder.store()
    values = whole(store.scene("a", ["hsi"])).values["hsi"]
    assert values.dtype == kept
    np.testing.assert_array_equal(values, folder.cubes["a"])
    assert store.scene("a", ["hsi"]).gains["hsi"] == 1 / fields.get("reflectance scale factor", 1)


def test_all_modalities_share_one_validity_mask(folder, whole):
    cube = folder.cubes["a"]
    cube[0, 1], cube[2, 3, :20] = np.nan, np.inf
    folder.set_cube("a", cube)
    alpha = np.full((12, 16), 255, np.uint8)
    alpha[11, 15] = 0
    folder.picture("rgb/a.png", np.dstack([folder.photos["a"], alpha]))

    store = folder.store()
    for name in ("rgb", "hsi"):
        window = whole(store.scene("a", [name]))
        assert np.argwhere(~window.valid).tolist() == [[0, 1], [2, 3], [5, 7]]
        assert np.isfinite(window.values[name]).all()
    assert np.argwhere(~whole(store.scene("a", ["rgb"], "rgb")).valid).tolist() == [[11, 15]]


def test_a_dead_sensor_element_is_mended_from_the_next_bands(folder, whole):
    cube = folder.cubes["a"].copy()
    cube[:, 2, [0, 9]] = np.nan
    folder.set_cube("a", cube)
    store = folder.store()
    values = real(store, "a", "hsi", whole)[:, 2]
    assert whole(store.scene("a", ["hsi"])).valid.all()
    np.testing.assert_allclose(values[:, 9], cube[:, 2, [8, 10]].mean(axis=1), atol=1e-3)
    np.testing.assert_allclose(values[:, 0], cube[:, 2, 1], atol=1e-3)


def test_a_band_that_is_bad_in_every_sample_is_left_out(folder, whole):
    for board, cube in folder.cubes.items():
        cube[..., 5] = np.nan
        folder.set_cube(board, cube, bbl=[1] * 39 + [0])
    folder.set_cube("c", folder.cubes["c"], wavelength=None)
    folder.options("hsi", drop_bands=["0-1"], clip=[0, 0.5])
    store, kept = folder.store(), [2, 3, 4, *range(6, 39)]
    assert store.modalities["hsi"].wavelengths == tuple(folder.wavelengths[kept])
    for board in "abc":
        expected = folder.cubes[board][..., kept].clip(0, 0.5)
        np.testing.assert_allclose(real(store, board, "hsi", whole), expected, atol=1e-3)


def test_grey_and_16_bit_photos_among_colour_ones(folder, whole):
    grey = folder.photos["a"][..., 0]
    folder.picture("rgb/a.png", grey.astype(np.uint16) * 257)
    store = folder.store()
    np.testing.assert_allclose(
        real(store, "a", "rgb", whole), np.dstack([grey / 255] * 3), atol=1e-3
    )
    np.testing.assert_allclose(real(store, "b", "rgb", whole), folder.photos["b"] / 255, atol=1e-3)


@pytest.mark.parametrize("clip", [None, [0, 1]])
def test_a_board_on_another_scale_is_refused(folder, clip):
    folder.set_cube("c", folder.cubes["c"] * 100)
    folder.options("hsi", clip=clip)
    with pytest.raises(FusionError, match=r"Board c: .* values around"):
        folder.store()


def test_files_that_are_no_intact_store(folder, tmp_path):
    content = folder.store().path.read_bytes()
    path = tmp_path / "other.h5"
    with pytest.raises(FusionError, match="no store at"):
        Store(path)
    for damaged, message in ((content[:-9], "cut short"), (b"text", "not a store")):
        path.write_bytes(damaged)
        with pytest.raises(FusionError, match=message):
            Store(path)
    path.write_bytes(content)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(FusionError, match="version 99"):
        Store(path)


def test_a_store_that_is_replaced_never_mixes_old_and_new(folder):
    store, old = folder.store(), folder.labels["a"]
    sent = pickle.dumps(store)
    folder.set_labels("a", 2 - old)
    folder.store()
    np.testing.assert_array_equal(store.labels("a"), old)
    with pytest.raises(FusionError, match="replaced"):
        pickle.loads(sent).labels("a")


@pytest.mark.parametrize("options", [{}, {"clip": [0, 0.5]}, {"bands": [1, 0]}, {"no_data": 255}])
def test_held_files_give_what_files_that_are_read_again_give(folder, whole, monkeypatch, options):
    for board, cube in folder.cubes.items():
        cube = (cube * 250).astype("u1")
        cube[0, 0] = 255
        folder.set_cube(board, cube, **{"reflectance scale factor": 250})
    folder.options("hsi", **options)
    expected = folder.cubes["a"][..., options.get("bands", slice(None))]
    expected = expected.clip(0, 125) if "clip" in options else expected

    for room in (10**6, 0):
        monkeypatch.setattr("fusion.store.building.journal.HELD_BYTES", room)
        folder.out.unlink(missing_ok=True)
        window = whole(folder.store().scene("a", ["hsi"]))
        assert window.valid[0, 0] != ("no_data" in options)
        np.testing.assert_array_equal(window.values["hsi"][window.valid], expected[window.valid])
