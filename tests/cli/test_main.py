import json
import subprocess
import sys

import pytest

import fusion


def test_json_is_the_only_thing_on_standard_output(command, tiny_store, quick, tmp_path):
    assert command("train", "hsi", "--data", tiny_store.path, "--out", tmp_path, *quick)[0] == 0
    _, scores, _ = command("evaluate", tmp_path, "--json")
    assert json.loads(scores) == json.loads((tmp_path / "metrics.json").read_text())
    _, described, _ = command("inspect", tmp_path, "--json")
    assert json.loads(described)["scores"]["test"] == json.loads(scores)["miou"]


def test_list_gives_purposes_and_options(command):
    listed = json.loads(command("list", "--json")[1])
    gated = next(entry for entry in listed["fusion"] if entry["name"] == "gated")
    assert gated["purpose"] and gated["options"] == {}
    assert "backbone=" in command("list")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fuzed"], "Did you mean 'fused'"),
        (["absent.yaml"], "no file absent.yaml"),
        (["fused", "--plugin", "absent.py"], "absent.py is not a Python file"),
        (["fused", "model.decoder=unit"], "Did you mean 'unet'"),
        (["hsi", "data.bands.hsi=[99]"], "bands 0 to 15"),
        (["hsi", "data.belt=masked"], "needs board masks"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(command, tiny_store, tmp_path, words, message):
    status, _, errors = command("train", *words, "--data", tiny_store.path, "--out", tmp_path / "r")
    assert status == 1 and message in errors
    assert not (tmp_path / "r").exists()


def test_help_and_inspect_do_not_import_torch(tiny_dataset):
    cube = next(tiny_dataset.parent.glob("hsi/*.hdr"))
    for words in (["--help"], ["inspect", cube]):
        result = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "fusion", *words],
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0 and " torch" not in result.stderr


def test_align_stays_a_function_when_its_subpackage_is_imported():
    from fusion.alignment.command import align

    assert fusion.align is align
