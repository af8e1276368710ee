import shutil

import numpy as np
import pytest

from fusion.io.envi import write_envi
from fusion.store.files import open_scene
from fusion.store.preparation import Preparation
from registry import FusionError


def travelled(store):
    text = store.preparation.model_dump_json()
    assert "my data" not in text
    return Preparation.model_validate_json(text)


@pytest.mark.parametrize("scale", [1, 2, 8])
def test_files_and_arrays_give_the_stores_windows(folder, scale):
    folder.cubes["a"][3, 3] = np.nan
    folder.set_cube("a", folder.cubes["a"])
    folder.options("rgb", scale=scale)
    folder.options("hsi", drop_bands=[0, 7], clip=[0.1, 0.9])
    store, where = folder.store(), (slice(1, 5), slice(3, 4))
    expected = store.scene("a", ["rgb", "hsi"]).read(*where)
    for inputs in (folder.files("a"), {"rgb": folder.photos["a"], "hsi": folder.cubes["a"]}):
        window = open_scene(inputs, travelled(store)).read(*where)
        np.testing.assert_array_equal(window.valid, expected.valid)
        for name, values in expected.values.items():
            np.testing.assert_array_equal(window.values[name], values, strict=True)


def test_a_photo_alone_is_seen_at_the_size_of_training(folder, whole):
    preparation, photo = travelled(folder.store()), np.tile(folder.photos["a"], (3, 2, 1))
    for grid, shape in ((None, (18, 16)), ("rgb", (36, 32))):
        scene = open_scene({"rgb": photo}, preparation, grid)
        assert scene.shape == shape
        np.testing.assert_array_equal(whole(scene).values["rgb"], photo)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (300, 1)])
def test_any_size(folder, whole, shape):
    cube = folder.random.random((*shape, 40), np.float32)
    scene = open_scene({"hsi": cube, "rgb": folder.photos["a"]}, travelled(folder.store()))
    np.testing.assert_array_equal(whole(scene).values["hsi"], cube.astype(np.float16))
    assert whole(scene).values["rgb"].shape == (2 * shape[0], 2 * shape[1], 3)


@pytest.mark.parametrize("wavelengths", [np.linspace(380, 1000, 63), np.linspace(990, 395, 25)])
def test_another_camera_is_resampled_by_wavelength(folder, whole, tmp_path, wavelengths):
    folder.options("hsi", drop_bands=[39])
    cube = folder.random.random((3, 4, len(wavelengths)), np.float32)
    inputs = {"hsi": write_envi(tmp_path / "other", cube, wavelengths)}
    values = whole(open_scene(inputs, travelled(folder.store()))).values["hsi"]
    order = wavelengths.argsort()
    expected = np.interp(folder.wavelengths[:39], wavelengths[order], cube[2, 1, order])
    np.testing.assert_allclose(values[2, 1], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("bands", "wavelengths", "factor", "message"),
    [
        (40, np.linspace(900, 1700, 40), 1, "covers 900–1700 nm, but 400–985"),
        (4, np.linspace(400, 1000, 4), 1, "too wide"),
        (30, None, 1, "30 bands where 40"),
        (40, None, 4000, "raw counts"),
        (40, None, 100, "another scale"),
        (40, None, 1e-4, "another scale"),
        (40, None, np.nan, "no valid value"),
    ],
)
def test_a_cube_unlike_the_training_ones_is_refused(
    folder, tmp_path, bands, wavelengths, factor, message
):
    folder.options("hsi", clip=[0, 1])
    header = write_envi(tmp_path / "other", folder.cubes["a"][..., :bands] * factor, wavelengths)
    with pytest.raises(FusionError, match=message):
        open_scene({"hsi": header}, travelled(folder.store()))


def test_swapped_and_unknown_modalities_are_refused(folder):
    preparation, files = travelled(folder.store()), folder.files("a")
    with pytest.raises(FusionError, match="swapped"):
        open_scene({"rgb": files["hsi"], "hsi": files["rgb"]}, preparation)
    with pytest.raises(FusionError, match="Did you mean 'hsi'"):
        open_scene({"hs": files["hsi"]}, preparation)


def test_two_swapped_pictures_are_told_by_their_resolution(folder):
    for board, photo in folder.photos.items():
        folder.picture(f"hsi/{board}.png", photo[::2, ::2])
    folder.options("hsi", path="hsi/{id}.png")
    inputs = {"hsi": folder.path / "rgb/a.png", "rgb": folder.path / "hsi/a.png"}
    with pytest.raises(FusionError, match="swapped"):
        open_scene(inputs, travelled(folder.store()))


def as_counts(folder):
    reflectance = folder.cubes["a"]
    for board, cube in folder.cubes.items():
        folder.set_cube(board, (cube * 4000 + 100).round().astype(np.uint16))
    return reflectance, np.full((2, 8, 40), 4100, np.uint16), np.full((3, 8, 40), 100, np.uint16)


def test_shared_references_travel_with_the_preparation(folder, whole):
    reflectance, white, dark = as_counts(folder)
    write_envi(folder.path / "hsi/white.hdr", white)
    write_envi(folder.path / "hsi/dark.hdr", dark)
    folder.options("hsi", white="hsi/white.hdr", dark="hsi/dark.hdr")
    preparation = travelled(folder.store())
    shutil.rmtree(folder.path)
    for cube in (folder.cubes["a"], reflectance):
        values = whole(open_scene({"hsi": cube}, preparation)).values["hsi"]
        np.testing.assert_allclose(values, reflectance, atol=1e-3)


def test_a_scan_needs_its_own_references_when_each_board_had_its_own(folder, whole):
    reflectance, white, dark = as_counts(folder)
    for board in folder.cubes:
        own = {
            "hsi.white": write_envi(folder.path / f"hsi/WHITEREF_{board}.hdr", white),
            "hsi.dark": write_envi(folder.path / f"hsi/DARKREF_{board}.hdr", dark),
        }
    store = folder.store()
    stored = whole(store.scene("a", ["hsi"])).values["hsi"]
    np.testing.assert_allclose(stored, reflectance, atol=1e-3)
    for inputs in (folder.files("a"), {"hsi": folder.cubes["a"], **own}):
        np.testing.assert_array_equal(
            whole(open_scene(inputs, travelled(store))).values["hsi"], stored
        )
    with pytest.raises(FusionError, match="raw counts"):
        open_scene({"hsi": folder.cubes["a"]}, travelled(store))


@pytest.mark.parametrize("own", ["white", "dark"])
def test_one_reference_of_its_own_and_one_for_all(folder, whole, own):
    reflectance, white, dark = as_counts(folder)
    references, shared = {"white": white, "dark": dark}, "dark" if own == "white" else "white"
    write_envi(folder.path / "shared.hdr", references[shared])
    for board in folder.cubes:
        write_envi(folder.path / f"hsi/{own.upper()}REF_{board}.hdr", references[own])
    folder.options("hsi", **{shared: "shared.hdr"})
    preparation = travelled(folder.store())

    references[own] += 60
    write_envi(folder.path / f"hsi/{own.upper()}REF_a.hdr", references[own])
    white, dark = (float(references[kind].mean()) for kind in ("white", "dark"))
    expected = ((reflectance * 4000 + 100 - dark) / (white - dark)).clip(0)
    values = whole(open_scene(folder.files("a"), preparation)).values["hsi"]
    np.testing.assert_allclose(values, expected, atol=1e-3)
    with pytest.raises(FusionError, match=f"no {own} reference"):
        open_scene({"hsi": folder.cubes["a"]}, preparation)


@pytest.mark.parametrize("extra", ["hsi.alignment", "rgb.white"])
def test_an_input_that_cannot_apply_is_refused(folder, extra):
    with pytest.raises(FusionError, match=extra):
        open_scene({"hsi": folder.cubes["a"], extra: "file"}, folder.store().preparation)


def test_a_stated_scale_wins_over_one_that_made_up_for_silence(folder, whole, tmp_path):
    reflectance = folder.cubes["a"]
    for board, cube in folder.cubes.items():
        folder.set_cube(board, (cube * 10000).astype("u2"))
    folder.options("hsi", divide_by=10000)
    stated = write_envi(
        tmp_path / "x", (reflectance * 4000).astype("u2"), fields={"reflectance scale factor": 4000}
    )
    preparation = folder.store().preparation
    for given in (stated, reflectance, folder.cubes["a"].astype("f4")):
        values = whole(open_scene({"hsi": given}, preparation)).values["hsi"]
        np.testing.assert_allclose(values / 10000, reflectance, atol=1e-3)
