import sys

import pytest
from torch import nn

from registry import FusionError, Modality, load_plugin, register_encoder
from registry.catalogue import ENCODERS
from registry.sources import Code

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


NOTEBOOK = """
import numpy as np, torch
from torch import nn

WIDTH, BANDS, WEIGHTS = 4, np.array([1, 2]), torch.tensor([0.5, 1.5])

def activation(values):
    return values.relu()

class Block(nn.Module):
    def forward(self, values):
        return [activation(one) for one in values]

class Mine(nn.Sequential):
    raw = False

    def __init__(self, modality, depth=1):
        super().__init__(nn.Conv2d(len(BANDS) + len(WEIGHTS), WIDTH, 1), Block())
"""


def in_a_notebook(source, cell="first"):
    names = {"__name__": "notebook"}
    exec(compile(source, cell, "exec"), names)
    return Code(names["Mine"]).fingerprint()


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 4", "= 8"), ("1, 2", "1, 3"), ("0.5", "0.6"), ("relu", "tanh"), ("False", "True")],
)
def test_an_edit_in_any_cell_that_an_encoder_uses_changes_its_fingerprint(old, new):
    assert in_a_notebook(NOTEBOOK.replace(old, new)) != in_a_notebook(NOTEBOOK)


def test_a_cell_that_is_run_after_the_decorator_counts_too():
    names = {"__name__": "notebook"}
    exec(NOTEBOOK, names)
    register_encoder("mine")(names["Mine"])
    before = ENCODERS["mine"].fingerprint
    exec("relu = study = 1", names)
    assert ENCODERS["mine"].fingerprint == before
    exec("WIDTH = 5", names)
    assert ENCODERS["mine"].fingerprint != before


def test_a_table_from_another_cell_counts_by_its_values():
    source = NOTEBOOK.replace("np.array([1, 2])", "__import__('pandas').DataFrame([1, 2])")
    assert in_a_notebook(source) == in_a_notebook(source, "second")
    assert in_a_notebook(source) != in_a_notebook(source.replace("1, 2", "1, 3"))


def test_a_docstring_in_a_notebook_changes_no_fingerprint():
    documented = NOTEBOOK.replace("(nn.Module):", '(nn.Module):\n    "A block."')
    documented = documented.replace("depth=1):", 'depth=1):\n        "Build it."  # At last')
    assert in_a_notebook(documented) == in_a_notebook(NOTEBOOK)


def test_a_new_kernel_or_an_unused_cell_changes_no_fingerprint():
    assert in_a_notebook("unused = 1\n\n" + NOTEBOOK, "second") == in_a_notebook(NOTEBOOK)
