import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fusion.store.inspection import describe
from registry import FusionError


def test_a_cubes_statistics_are_of_its_valid_real_values(folder):
    cube = (folder.cubes["a"] * 1000).astype(np.int16)
    cube[0, :3] = -1
    fields = {"data ignore value": -1, "reflectance scale factor": 1000, "bbl": [0] + [1] * 39}
    folder.set_cube("a", cube, **fields)
    found = json.loads(describe(folder.files("a")["hsi"]).model_dump_json())

    valid = cube[..., 1:][cube[..., 1:] >= 0] / 1000
    assert (found["lines"], found["samples"], found["bands"]) == (6, 8, 40)
    assert found["wavelengths"] == folder.wavelengths.tolist()
    statistics = [found[key] for key in ("min", "max", "mean", "invalid_share")]
    assert statistics == pytest.approx([valid.min(), valid.max(), valid.mean(), 3 / 48])


def test_a_cube_with_no_valid_value(folder):
    folder.set_cube("a", folder.cubes["a"] * np.nan)
    assert "none is valid" in describe(folder.files("a")["hsi"]).text()


@pytest.mark.parametrize("kind", ["dataset", "store"])
def test_class_shares_and_spectra(folder, tmp_path, kind):
    folder.cubes["a"][0] = np.nan
    folder.set_cube("a", folder.cubes["a"])
    folder.set_labels("b", folder.labels["b"] % 2)
    store = folder.store(classes=["others", r"_$\x$", "capacitor", "led"])
    found = describe(store.path if kind == "store" else folder.path, tmp_path / "plot.png")

    labels, cubes = np.stack([*folder.labels.values()]), np.stack([*folder.cubes.values()])
    capacitor = found.classes["capacitor"]
    assert found.kind == kind
    assert capacitor.share == pytest.approx((labels == 2).mean())
    assert capacitor.share_of_components == pytest.approx((labels[labels > 0] == 2).mean())
    assert capacitor.boards["all"] == 4
    assert capacitor.mean_spectrum == pytest.approx(np.nanmean(cubes[labels == 2], 0), abs=1e-3)
    assert found.boards["c"].class_pixels["capacitor"] == (folder.labels["c"] == 2).sum()
    assert "No train board has led" in found.text()
    assert Image.open(tmp_path / "plot.png").width > 500
    with pytest.raises(FusionError, match="exists"):
        describe(store.path, tmp_path / "plot.png")


def test_inspecting_does_not_import_torch(folder):
    code = (
        "import sys; from fusion.store.inspection import describe\n"
        "for path in sys.argv[1:]: describe(path)\n"
        "sys.exit('torch' in sys.modules)"
    )
    paths = [folder.store().path, folder.path, folder.files("a")["hsi"]]
    assert subprocess.run([sys.executable, "-c", code, *paths]).returncode == 0
