import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io

from fusion.io.formats import read_raw
from fusion.io.raster import Reading, open_raster

NM = np.linspace(400, 900, 6)
VALUES = np.random.default_rng(0).integers(1, 9000, (5, 8, 6), np.int16)


@pytest.mark.parametrize(
    ("attributes", "offset"),
    [
        ({"Data_Ignore_Value": -9999.0, "Scale_Factor": 10000.0}, 0),
        ({"_FillValue": np.int16(-9999), "scale_factor": np.float32(1e-4), "add_offset": 0.5}, 0.5),
        ({"valid_range": [0, 10000], "reflectance scale factor": 10000}, 0),
    ],
)
def test_hdf5_attributes(tmp_path, attributes, offset):
    values = VALUES.copy()
    values[0] = -9999
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("site/cube", data=values).attrs.update(attributes)
        file["site/metadata/Wavelength"] = NM
        file["site/metadata/preview"] = np.zeros((5, 8, 3), np.uint8)
    raster = open_raster(tmp_path / "x.h5")
    expected = np.where(values < 0, np.nan, values / 1e4 + offset)
    np.testing.assert_allclose(raster.read(), expected, 1e-6)
    assert raster.wavelengths == tuple(NM)


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("axes", [("y", "x", "band"), ("band", "y", "x"), ("band", "lat", "lon")])
def test_netcdf_agrees_with_its_own_library(tmp_path, kind, axes):
    is_first, is_map = axes[0] == "band", "lat" in axes
    values = VALUES.transpose(2, 0, 1) if is_first else VALUES
    with netCDF4.Dataset(tmp_path / "x.nc", "w", format=kind) as file:
        for axis, size in zip(axes, values.shape, strict=True):
            file.createDimension(axis, size)
        for axis, unit in (("lat", "degrees_north"), ("lon", "degrees_east")) if is_map else ():
            line = file.createVariable(axis, "f8", axis)
            line[:], line.units = 40 + np.arange(len(line)), unit
        cube = file.createVariable("reflectance", "i2", axes, fill_value=-1)
        cube.scale_factor, cube.add_offset = 1e-4, -0.1
        cube[:] = np.ma.masked_less(values / 1e4, 0.1)
        listed = file.createVariable("wavelength", "f8", "band")
        listed[:], listed.units = 1e7 / NM, "cm-1"
        expected = cube[:].filled(np.nan)

    expected = expected.transpose(1, 2, 0) if is_first else expected
    raster = open_raster(tmp_path / "x.nc")
    np.testing.assert_allclose(raster.read(), expected[::-1] if is_map else expected, atol=1e-6)
    assert raster.wavelengths == pytest.approx(NM)
    assert bool(raster.raw.georeference) == is_map


@pytest.mark.parametrize(
    ("listed", "expected"),
    [(np.zeros(6), None), (np.arange(1, 7), None), ([3, 4, 9, 10, 11, 12], None), (NM, tuple(NM))],
)
def test_a_list_called_bands_is_wavelengths_only_if_it_looks_it(tmp_path, listed, expected):
    np.savez(tmp_path / "x.npz", cube=VALUES, bands=listed)
    assert open_raster(tmp_path / "x.npz", Reading(band_axis="last")).wavelengths == expected


def test_a_struct_with_a_cube_and_its_mask(tmp_path):
    mask = (VALUES[..., 0] % 3).astype(np.uint8)
    fields = {"values": VALUES, "wl": NM, "gt": mask, "height": mask * 0.5, "note": "text"}
    scipy.io.savemat(tmp_path / "x.mat", {"scan": fields})
    for reading in (Reading(), Reading(variable="scan.values")):
        raster = open_raster(tmp_path / "x.mat", reading)
        np.testing.assert_array_equal(raster.read(), VALUES)
        assert raster.wavelengths == tuple(NM)
    np.testing.assert_array_equal(read_raw(tmp_path / "x.mat", Reading(), 1).values[..., 0], mask)
