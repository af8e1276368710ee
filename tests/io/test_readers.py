import json

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

from fusion.io.envi import write_envi
from fusion.io.raster import open_raster
from registry import FusionError, RawCube, Reader, load_plugin
from registry.catalogue import READERS
from registry.testing import check_reader

PHOTO = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["photo"] = PHOTO


def write_netcdf(path):
    with scipy.io.netcdf_file(path, "w") as file:
        for name, size in zip(("y", "x", "band"), PHOTO.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("photo", "d", ("y", "x", "band"))[:] = PHOTO / 255


WRITERS = {
    "envi": ("x.hdr", lambda path: write_envi(path, PHOTO / 255)),
    "picture": ("x.png", lambda path: Image.fromarray(PHOTO).save(path)),
    "tiff": ("x.tif", lambda path: tifffile.imwrite(path, PHOTO)),
    "numpy": ("x.npy", lambda path: np.save(path, PHOTO)),
    "matlab": ("x.mat", lambda path: scipy.io.savemat(path, {"photo": PHOTO})),
    "hdf5": ("x.h5", write_hdf5),
    "netcdf": ("x.nc", write_netcdf),
    "gdal": ("x.jp2", lambda path: Image.fromarray(PHOTO).save(path)),
}

PLUGIN = '''
import numpy as np
from registry import RawCube, Reader, register_reader


@register_reader("cub")
class Cub(Reader):
    """Our camera's files."""

    signatures = (b"CUB1",)
    suffixes = (".cub",)

    def read(self):
        values = np.fromfile(self.path, "<u2", offset=4).reshape(6, 8, 5)
        return RawCube(values, wavelengths=np.arange(5) * 50 + 400, divisor=1000)
'''


@pytest.mark.parametrize("name", READERS.all())
def test_every_built_in_conforms_under_any_name(tmp_path, name):
    file, write = WRITERS[name]
    write(tmp_path / file)
    check_reader(name, tmp_path / file, PHOTO / 255)
    for other in () if name == "envi" else ("other", "other.jpg", "other.tif"):
        (tmp_path / other).write_bytes((tmp_path / file).read_bytes())
        np.testing.assert_allclose(open_raster(tmp_path / other).read(), PHOTO / 255, 1e-6)


def test_bare_values_that_begin_like_a_picture_are_still_envi(tmp_path):
    values = np.frombuffer(b"\xff\xd8\xff\xe0" * 6, np.uint8).reshape(2, 3, 4)
    write_envi(tmp_path / "x.raw", values, interleave="bip")
    np.testing.assert_array_equal(open_raster(tmp_path / "x.raw").read(), values)


def test_a_format_is_one_outside_file(tmp_path, command, scratch_registry):
    (tmp_path / "cub.py").write_text(PLUGIN)
    for seed in range(2):
        values = np.random.default_rng(seed).integers(1, 1000, (6, 8, 5)).astype("<u2")
        (tmp_path / f"{seed}.cub").write_bytes(b"CUB1" + values.tobytes())
    (tmp_path / "dataset.yaml").write_text("modalities: {hsi: '{id}.cub'}")

    status, _, said = command("inspect", tmp_path / "1.cub")
    assert status == 1 and "--plugin" in said
    _, out, _ = command("inspect", tmp_path / "1.cub", "--json", "--plugin", tmp_path / "cub.py")
    assert json.loads(out)["mean"] == pytest.approx(values.mean() / 1000)

    words = ("prepare", tmp_path, "--out", tmp_path / "s.h5", "--plugin", tmp_path / "cub.py")
    assert "Wrote" in command(*words)[1]
    assert "up to date" in command(*words)[1]
    (tmp_path / "cub.py").write_text(PLUGIN.replace("divisor=1000", "divisor=2000"))
    assert "Wrote" in command(*words)[1]


def test_an_error_in_a_plug_in_names_its_line(tmp_path, scratch_registry):
    (tmp_path / "cub.py").write_text(PLUGIN)
    (tmp_path / "x.cub").write_bytes(b"CUB1")
    load_plugin(tmp_path / "cub.py")
    with pytest.raises(FusionError, match=r"x\.cub.*cub\.py"):
        open_raster(tmp_path / "x.cub")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda values: RawCube(values[..., 0]), "lines, samples, bands"),
        (lambda values: RawCube(values, wavelengths=(400, 500)), "3 finite numbers"),
        (lambda values: RawCube(values, wavelengths=(0.4, 0.5, 0.6)), "in nm"),
        (lambda values: RawCube(values[::-1]), "other values"),
        (lambda values: RawCube(values), "cut short"),
    ],
)
def test_the_check_finds_a_faulty_reader(tmp_path, change, message):
    class Faulty(Reader):
        suffixes = (".bin",)

        def read(self):
            return change(np.resize(np.fromfile(self.path, np.uint8), PHOTO.shape))

    PHOTO.tofile(tmp_path / "x.bin")
    with pytest.raises(AssertionError, match=message):
        check_reader(Faulty, tmp_path / "x.bin", PHOTO)
