"""`prepare` and `predict` stop the same values, and let the same pass."""

import cv2
import numpy as np
import pytest

import fusion
from fusion.data.selection import Selection
from fusion.io.envi import write_envi
from fusion.recipe.schema import DataConfig
from fusion.store import sampling
from fusion.store.files import open_scene
from registry import FusionError


def with_marker(cube, marker, scale=1, dtype=np.float32):
    cube = (cube * scale).astype(dtype)
    cube[4, 2:4] = marker
    return cube


def refused_by_both(folder, whole, name, put, message):
    preparation = folder.store().preparation
    put()
    with pytest.raises(FusionError, match=rf"c\.(hdr|png) .*{message}"):
        whole(open_scene({name: folder.files("c")[name]}, preparation))
    folder.out.unlink()
    with pytest.raises(FusionError, match=rf"c\.(hdr|png) .*{message}"):
        folder.store()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda cube: cube * 10, "another scale"),
        (lambda cube: cube / 10, "another scale"),
        (lambda cube: cube * 0, "blank"),
        (lambda cube: with_marker(cube, -9999), "no_data: -9999"),
        (lambda cube: with_marker(cube, -1), "no_data: -1"),
        (lambda cube: with_marker(cube, 255), "no_data: 255"),
        (lambda cube: with_marker(cube, np.finfo("f4").min), r"no_data: -3.40282347e\+38"),
        (lambda cube: np.where(np.arange(40) < 9, cube, np.nan), "bands"),
    ],
)
def test_one_damaged_cube_is_named(folder, whole, damage, message):
    folder.options("hsi", clip=[0, 1])
    cube = damage(folder.cubes["c"])
    refused_by_both(folder, whole, "hsi", lambda: folder.set_cube("c", cube), message)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda photo: photo // 10, "another scale"),
        (lambda photo: np.full_like(photo, (0, 0, 255)), "blank"),
        (lambda photo: photo.astype(np.uint16) * 16, "12 bits in 16"),
    ],
)
def test_one_damaged_photo_is_named(folder, whole, damage, message):
    def put():
        folder.files("c")["rgb"].write_bytes(cv2.imencode(".png", damage(folder.photos["c"]))[1])

    refused_by_both(folder, whole, "rgb", put, message)


@pytest.mark.parametrize(("marker", "dtype"), [(-9999, "i2"), (65535, "u2"), (-999, "f4")])
def test_a_marker_outside_the_sampled_lines_is_found(folder, whole, monkeypatch, marker, dtype):
    monkeypatch.setattr(sampling, "SMALL_VALUES", 0)
    monkeypatch.setattr(sampling, "sample_pixels", lambda raster: raster.read(slice(1))[0])
    for board, cube in folder.cubes.items():
        folder.set_cube(board, (cube * 5000).astype(dtype))
    cube = with_marker(folder.cubes["c"], marker, dtype=dtype)
    refused_by_both(folder, whole, "hsi", lambda: folder.set_cube("c", cube), f"no_data: {marker}")

    folder.options("hsi", no_data=marker)
    assert np.argwhere(~whole(folder.store().scene("c", ["hsi"])).valid).tolist() == [
        [4, 2],
        [4, 3],
    ]


def test_a_set_of_12_bit_photos_asks_for_its_scale(folder, whole):
    for board, photo in folder.photos.items():
        folder.files(board)["rgb"].write_bytes(cv2.imencode(".png", photo.astype("u2") * 16)[1])
    with pytest.raises(FusionError, match="divide_by: 4095"):
        folder.store()

    folder.options("rgb", divide_by=4095)
    scene = open_scene({"rgb": folder.photos["a"]}, folder.store().preparation, "rgb")
    values = whole(scene).values["rgb"] * scene.gains["rgb"]
    np.testing.assert_allclose(values, folder.photos["a"] / 255, atol=1e-3)


def test_dark_scenes_glare_and_noise_pass(folder, whole):
    water = folder.cubes["a"] * np.linspace(0.06, 0.005, 40, dtype=np.float32)
    glaring = folder.cubes["b"].copy()
    glaring[0, 0], glaring[1, 1, 3] = np.linspace(3, 30, 40), -2
    night = folder.photos["a"] // 16
    night[3, 3] = 250
    bright_only = folder.store().preparation
    for inputs in ({"hsi": water}, {"hsi": glaring}, {"rgb": night}):
        assert whole(open_scene(inputs, bright_only)).valid.all()

    folder.out.unlink()
    folder.set_cube("a", water)
    folder.set_cube("b", glaring)
    folder.picture("rgb/a.png", night)
    assert len(folder.store().boards) == 5


@pytest.mark.parametrize(("factors", "is_real"), [((0.04, 0.15), True), ((0.1, 0.1), False)])
def test_several_dark_samples_are_real_unless_one_slip_explains_them(folder, factors, is_real):
    for board, factor in zip("ab", factors, strict=True):
        folder.set_cube(board, folder.cubes[board] * np.float32(factor))
    if is_real:
        assert open_scene(folder.files("a"), folder.store().preparation)
    else:
        with pytest.raises(FusionError, match=r"(?s)2 problems.*a\.hdr.*b\.hdr"):
            folder.store()


def test_the_check_can_be_switched_off(folder, whole):
    folder.set_cube("c", with_marker(folder.cubes["c"], -999, 0.1))
    folder.options("hsi", check_values=False)
    assert whole(open_scene(folder.files("c"), folder.store().preparation)).valid.all()


@pytest.mark.parametrize(("interleave", "order"), [("bsq", "<"), ("bip", ">")])
@pytest.mark.parametrize("whole_up_to", [1 << 22, 1000])
def test_the_same_pixels_in_another_layout(folder, monkeypatch, interleave, order, whole_up_to):
    monkeypatch.setattr("fusion.store.building.fingerprints.WHOLE_UP_TO", whole_up_to)
    cube = folder.cubes["a"].astype(f"{order}f4")
    write_envi(folder.files("c")["hsi"], cube, folder.wavelengths, interleave)
    with pytest.raises(FusionError, match="a and c have the same hsi pixels"):
        folder.store()
    cube[5, 7, 39] = 0.5
    write_envi(folder.files("c")["hsi"], cube, folder.wavelengths, interleave)
    assert len(folder.store().boards) == 5


@pytest.mark.parametrize("name", ["neon_trees", "mfnet"])
def test_real_sets_raise_no_alarm(real_data, name):
    assert fusion.inspect(real_data / name).kind == "dataset"


def test_a_leak_is_seen_in_another_interleave_and_by_the_files_own_hash(folder):
    def selection(**splits):
        folder.out.unlink(missing_ok=True)
        return Selection(folder.store(splits=splits), DataConfig())

    first = selection(train=["a", "b"], val=["c"], test=["d"])
    seen, own_hash = first.fingerprints("train"), first.store.record("b").fingerprints["hsi"]
    write_envi(folder.files("a")["hsi"], folder.cubes["a"], folder.wavelengths, "bsq")
    second = selection(train=["d"], val=["c"], test=["a", "b", "e"])
    assert (second.leaked(seen), second.leaked({own_hash})) == (["a", "b"], ["b"])
