import errno
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from fusion.cli.prepare import prepare as command
from fusion.io.envi import write_envi
from fusion.io.outputs import claimed
from fusion.store.building import writer
from fusion.store.building.prepare import prepare
from fusion.store.layers import Layer
from fusion.store.reader import Store
from registry import FusionError

KILLED = """
import os, signal, sys
from fusion.store.building import journal, prepare

add, steps = journal.Journal.add, iter(range(int(sys.argv[3])))

def add_or_die(*arguments):
    if next(steps, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)
    add(*arguments)

journal.Journal.add = add_or_die
prepare.prepare(*sys.argv[1:3])
"""


@pytest.fixture
def converted(monkeypatch):
    """The files that have been converted, by name."""
    names, read = set(), Layer.read

    def spy(layer, *window):
        names.add(layer.raster.name.rpartition("/")[2])
        return read(layer, *window)

    monkeypatch.setattr(Layer, "read", spy)
    return names


def assert_holds(store, folder, whole):
    for board in store.boards:
        values = whole(store.scene(board, ["rgb", "hsi"])).values
        np.testing.assert_array_equal(values["hsi"], folder.cubes[board].astype(np.float16))
        np.testing.assert_array_equal(values["rgb"], folder.photos[board])
        np.testing.assert_array_equal(store.labels(board), folder.labels[board])


def test_the_command(folder):
    app = typer.Typer()
    app.command()(command)
    arguments = [str(folder.write()), "--out", str(folder.out)]
    assert "5 boards (3 train, 1 val, 1 test)" in CliRunner().invoke(app, arguments).stdout
    assert "Already up to date" in CliRunner().invoke(app, arguments).stdout


def test_many_strips_make_one_cube(folder, whole, monkeypatch):
    monkeypatch.setattr(writer, "STRIP_VALUES", 20)
    assert_holds(folder.store(), folder, whole)


def test_the_fingerprint_follows_the_content_and_not_the_place(folder, tmp_path):
    first = folder.store()
    moved = shutil.copytree(folder.path, tmp_path / "moved")
    assert prepare(moved, tmp_path / "moved.h5").fingerprint == first.fingerprint

    seen = [
        first,
        folder.store(splits={"train": [*"abcde"]}),
        folder.store(classes=["x", "y", "z"]),
    ]
    folder.set_labels("a", 2 - folder.labels["a"])
    seen.append(folder.store())
    folder.options("hsi", clip=[0, 0.5])
    seen.append(folder.store())
    assert len({store.fingerprint for store in seen}) == len(seen)
    assert all(store.board_fingerprints("a") == first.board_fingerprints("a") for store in seen)
    assert first.board_fingerprints("a") != first.board_fingerprints("b")


def test_only_what_changed_is_converted_again(folder, whole, converted):
    folder.store()
    converted.clear()
    folder.set_labels("b", 2 - folder.labels["b"])
    folder.add("0")
    store = folder.store(splits={"train": ["0", "b"], "val": ["c"], "test": ["a"]})
    assert converted == {"0.png", "0.hdr"}
    assert store.boards == ("0", "a", "b", "c")
    assert_holds(store, folder, whole)


@pytest.mark.parametrize(("steps", "left"), [(4, 10), (25, 6)])
def test_resumes_after_a_kill(folder, whole, converted, steps, left):
    arguments = [folder.write(), folder.out, str(steps)]
    assert subprocess.run([sys.executable, "-c", KILLED, *arguments]).returncode == -signal.SIGKILL
    assert not folder.out.exists()
    assert_holds(folder.store(), folder, whole)
    assert 0 < len(converted) <= left
    assert not list(folder.out.parent.glob("*.unfinished"))


def test_a_failure_leaves_the_store_intact_and_the_next_run_is_right(folder, whole, monkeypatch):
    before = folder.store().path.read_bytes()
    folder.add("f")
    write = writer._Filler._write

    def fill_up(filler, name, *rest):
        if name.startswith("boards/4"):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(filler, name, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(writer._Filler, "_write", fill_up)
        with pytest.raises(FusionError, match="No space left"):
            folder.store()
    assert folder.out.read_bytes() == before
    folder.set_labels("a", 2 - folder.labels["a"])
    assert_holds(folder.store(), folder, whole)


def test_disk_space_is_checked_first(folder, monkeypatch, converted):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(FusionError, match=r"needs at least .* 1\.0 kB free"):
        folder.store()
    assert not converted


def test_other_data_is_not_replaced_unasked(folder, whole):
    folder.out.write_text("notes")
    with pytest.raises(FusionError, match="--overwrite"):
        folder.store()
    assert folder.out.read_text() == "notes"
    prepare(folder.path, folder.out, overwrite=True)
    assert (folder.out.parent / "replaced/1" / folder.out.name).read_text() == "notes"

    folder.set_cube("a", folder.cubes["a"] / 2)
    with pytest.raises(FusionError, match=r"boards a\).*--overwrite"):
        folder.store()
    assert_holds(Store(prepare(folder.path, folder.out, overwrite=True).path), folder, whole)


def test_two_commands_do_not_share_an_output(folder):
    with claimed(folder.out), pytest.raises(FusionError, match="Another command"):
        folder.store()


def test_real_pairs(real_data, tmp_path, whole):
    import tifffile

    store = Store(prepare(real_data / "neon_trees", tmp_path / "trees.h5").path)
    assert [len(boards) for boards in store.split().values()] == [49, 8, 25]
    assert store.modalities["rgb"].scale == 8
    cube = tifffile.imread(real_data / "neon_trees/hsi/OSBS_4.tif")
    np.testing.assert_array_equal(
        whole(store.scene("OSBS_4", ["hsi"])).values["hsi"], cube, strict=True
    )


def test_a_new_dark_reference_of_white_updates_the_store(folder):
    def reference(name, level):
        write_envi(folder.path / f"{name}_x.hdr", np.full((2, 8, 40), level, np.float32))

    def cube():
        return folder.store().scene("a", ["hsi"]).arrays["hsi"].astype(float)

    reference("WHITEREF", 2)
    folder.options("hsi", white="WHITEREF_x.hdr")
    assert cube() == pytest.approx(folder.cubes["a"] / 2, abs=1e-3)
    reference("WHITEDARKREF", 1)
    assert cube() == pytest.approx(folder.cubes["a"], abs=1e-3)
