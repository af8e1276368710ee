from dataclasses import replace

import numpy as np
import pytest

from fusion.inference.half_layer import HalfLayer
from fusion.io.envi import write_envi
from fusion.io.raster import open_raster
from fusion.store.layers import Layer


@pytest.mark.parametrize("clip", [None, (0, 1), (0.1, 0.7)])
@pytest.mark.parametrize("interleave", ["bil", "bip", "bsq"])
def test_the_short_cut_gives_the_stores_own_values(interleave, clip, tiny_store, tmp_path):
    cube = np.random.default_rng(0).normal(0.4, 0.5, (9, 40, 30)).astype(np.float32)
    cube[2, 5, 7], cube[3, 6], cube[4, 7, 8], cube[5, 9, 9] = np.nan, np.inf, -np.inf, 1e6
    raster = open_raster(write_envi(tmp_path / "x.hdr", cube, interleave=interleave))
    raster = replace(raster, kept=raster.kept[2:-1], clip=clip)
    treatment = tiny_store.preparation.modalities["hsi"]
    assert treatment.dtype == "float16"
    for window in ((slice(0, 9), slice(0, 40)), (slice(1, 7), slice(3, 29))):
        found, expected = (kind(raster, treatment).read(*window) for kind in (HalfLayer, Layer))
        assert all(map(np.array_equal, found, expected))
