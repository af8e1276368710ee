import cv2
import numpy as np
import pytest

from fusion.alignment.warp import Warp
from fusion.inference.device_warp import DeviceWarp
from fusion.io.raster import array_raster

TILTED = np.array([[0.31, 0.05, -8], [-0.04, 0.17, 20], [2e-5, -1e-5, 1]])


@pytest.mark.parametrize("scale", [1, 2, 8])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_device_warps_as_opencv_does(scale, dtype, device):
    noise = np.random.default_rng(0).integers(256, size=(150, 200, 3), dtype=np.uint8)
    photo = array_raster(cv2.resize(noise, (400, 300)).astype(dtype))
    window = slice(7, 80), slice(None)
    found, seen = DeviceWarp(photo, TILTED, (90, 130), scale, device).read(*window)
    expected, valid = Warp(photo, TILTED, (90, 130), scale).read(*window)
    assert np.array_equal(seen, valid) and 0.2 < seen.mean() < 0.9
    assert found.dtype == expected.dtype
    assert np.abs(found.astype(float) - expected).max() <= 2
    assert np.abs(found.astype(float) - expected).mean() < 0.3
