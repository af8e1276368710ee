import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

from fusion.io import locations
from fusion.io.raster import Reading, array_raster, open_raster
from registry import FusionError

WAVELENGTHS = np.linspace(0.4, 1, 16)


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("layout", ["contig", "separate", "pages", "appended"])
def test_tiff_layouts(tmp_path, cube, layout, compression, monkeypatch):
    monkeypatch.setattr(locations, "MAX_BYTES_IN_MEMORY", 1000)
    path, first = tmp_path / "x.TIF", cube.transpose(2, 0, 1)
    options = {"photometric": "minisblack", "compression": compression}
    if layout == "appended":
        for band in first:
            tifffile.imwrite(path, band, append=True, **options)
    elif layout == "pages":
        tifffile.imwrite(path, first, metadata=None, **options)
    else:
        tifffile.imwrite(
            path, cube if layout == "contig" else first, planarconfig=layout, **options
        )
    np.testing.assert_array_equal(open_raster(path).read(), cube)


def save(path, values):
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".mat":
        scipy.io.savemat(path, {"cube": values})
    elif path.suffix == ".tif":
        tifffile.imwrite(path, values)
    else:
        with h5py.File(path, "w") as file:
            file["scan/cube"] = values


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".h5", ".tif"])
@pytest.mark.parametrize(("axis", "order"), [("last", (0, 1, 2)), ("first", (2, 0, 1))])
def test_a_bare_array_asks_for_its_band_axis(tmp_path, cube, suffix, axis, order):
    path = tmp_path / f"x{suffix}"
    save(path, cube.transpose(order))
    with pytest.raises(FusionError, match="band_axis"):
        open_raster(path)
    np.testing.assert_array_equal(open_raster(path, Reading(band_axis=axis)).read(), cube)
    np.testing.assert_array_equal(open_raster(path, bands=16).read(), cube)


def test_wavelengths_in_the_file_tell_the_axis(tmp_path, cube):
    scipy.io.savemat(tmp_path / "x.mat", {"cube": cube, "wavelengths": WAVELENGTHS})
    with h5py.File(tmp_path / "x.h5", "w") as file:
        data = file.create_dataset("cube", data=cube.transpose(2, 0, 1), compression="gzip")
        data.attrs["Wavelength"] = WAVELENGTHS
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["cube"], file["wl"] = cube.T, WAVELENGTHS[None]
        file["cube"].attrs["MATLAB_class"] = "single"

    for name in ("x.mat", "x.h5", "new.mat"):
        raster = open_raster(tmp_path / name)
        np.testing.assert_array_equal(raster.read(), cube)
        assert raster.wavelengths == pytest.approx(WAVELENGTHS * 1000)


def test_several_variables_ask_which(tmp_path, cube):
    scipy.io.savemat(tmp_path / "x.mat", {"raw": cube, "clean": cube + 1})
    with pytest.raises(FusionError, match=r"raw.*clean.*variable"):
        open_raster(tmp_path / "x.mat")
    with pytest.raises(FusionError, match="Did you mean 'clean'"):
        open_raster(tmp_path / "x.mat", Reading(variable="claen"))
    raster = open_raster(tmp_path / "x.mat", Reading(variable="clean", band_axis="last"))
    np.testing.assert_array_equal(raster.read(), cube + 1)


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".h5", ".tif"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_cut_short_is_named(tmp_path, cube, suffix, share):
    path = tmp_path / f"cut{suffix}"
    save(path, cube)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(FusionError, match=f"cut{suffix}"):
        open_raster(path, Reading(band_axis="last"))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("lines", "message"), [(0, "x.tif"), (90_000, "damaged"), (2**31, "limit")]
)
def test_a_tiff_that_claims_too_much_is_refused_unread(tmp_path, cube, compression, lines, message):
    tifffile.imwrite(tmp_path / "x.tif", cube[..., 0], compression=compression, metadata=None)
    with tifffile.TiffFile(tmp_path / "x.tif", mode="r+") as file:
        file.pages[0].tags["ImageLength"].overwrite(lines)
    with pytest.raises(FusionError, match=message):
        open_raster(tmp_path / "x.tif")


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "x.npy", np.array([[{}]]))
    with pytest.raises(FusionError, match="objects"):
        open_raster(tmp_path / "x.npy")


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
def test_reading_leaves_an_array_as_it_was(cube, dtype):
    values = np.asfortranarray(cube.astype(dtype))[::-1]
    array_raster(values).read()[:] = 0
    np.testing.assert_array_equal(array_raster(values).read(), cube[::-1])


def test_band_axis_overrules_a_tiff_that_was_saved_the_wrong_way(tmp_path, cube):
    first = cube.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "x.tif", first, photometric="minisblack", planarconfig="contig")
    raster = open_raster(tmp_path / "x.tif", Reading(band_axis="first"))
    np.testing.assert_array_equal(raster.read(), cube)


def test_a_masked_array_keeps_its_mask(cube):
    masked = np.ma.masked_array(cube)
    masked[2, 3] = np.ma.masked
    np.testing.assert_array_equal(array_raster(masked).read(), masked.filled(np.nan))
