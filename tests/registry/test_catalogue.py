import os
import subprocess
import sys
from pathlib import Path

import pytest
from torch import nn

from registry import FusionError, Modality, load_plugin, register_encoder
from registry.catalogue import ENCODERS

pytestmark = pytest.mark.usefixtures("scratch_registry")

PLUGIN = """
from torch import nn
from registry import Modality, register_encoder
{imports}

@register_encoder("mine")
class Mine(nn.Conv2d):
    def __init__(self, modality: Modality, width: int = {width}):
        super().__init__(modality.channels, width, 1)
"""


def write_plugin(path, width=8, imports=""):
    path.write_text(PLUGIN.format(width=width, imports=imports))
    return path


def test_a_repeated_name_is_an_error_even_for_a_built_in():
    with pytest.raises(FusionError, match=r"'spectral_1d' is already registered"):
        register_encoder("spectral_1d")(type("Again", (nn.Identity,), {}))


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(FusionError, match="Did you mean 'spectral_1d'"):
        ENCODERS["spectral1d"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"widht": 3}, "Did you mean 'width'"), ({"width": "wide"}, "'width' .* is 'wide'")],
)
def test_options_are_checked_against_the_signature(options, message):
    with pytest.raises(FusionError, match=message):
        ENCODERS["spectral_1x1"].build(Modality("hsi", 5), options)


def test_a_file_loads_once_and_again_after_an_edit(tmp_path):
    path = write_plugin(tmp_path / "mine.py")
    load_plugin(path)
    before = ENCODERS["mine"]
    load_plugin(path)
    assert ENCODERS["mine"] is before

    load_plugin(write_plugin(path, width=9))
    assert ENCODERS["mine"].build(Modality("hsi", 5), {}).out_channels == 9
    assert ENCODERS["mine"].fingerprint != before.fingerprint


def test_the_fingerprint_covers_an_imported_neighbour(tmp_path):
    fingerprints = []
    for value in (1, 22):
        folder = tmp_path / str(value)
        folder.mkdir()
        (folder / "my_layers.py").write_text(f"def gain(): return {value}")
        load_plugin(write_plugin(folder / "mine.py", imports="from my_layers import gain"))
        fingerprints.append(ENCODERS["mine"].fingerprint)
        ENCODERS.forget(ENCODERS["mine"].factory.__module__)
        del sys.modules["my_layers"]
        sys.path.remove(str(folder))
    assert fingerprints[0] != fingerprints[1]


@pytest.mark.parametrize("source", ["x = 1\nundefined_name", "x = 1\ndef broken(:"])
def test_a_broken_file_is_reported_with_its_line(tmp_path, source):
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(FusionError, match=r"bad\.py, line 2"):
        load_plugin(tmp_path / "bad.py")


def test_an_installed_package_adds_its_encoder_by_entry_point(tmp_path):
    example = Path(__file__).parents[2] / "docs" / "example-plugin"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=example, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, tmp_path / "site"], check=True)

    script = "from registry.testing import check_encoder; check_encoder('band_ratios')"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr
