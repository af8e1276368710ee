import errno
import fcntl
import os
import shutil
import socket
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from fusion.io.outputs import OutputFolder, claimed
from registry import FusionError


def publish(folder, files, pattern="*", overwrite=False):
    with OutputFolder(folder, overwrite).replacing(pattern, last="done") as staged:
        for name, text in files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_text(text)


def held(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_only_our_own_files_go_even_in_a_copy_of_the_folder(tmp_path):
    publish(tmp_path / "a", {"t/one": "1", "t/two": "2", "t/three": "3"})
    out = Path(shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy))
    (out / "t/mine").write_text("added")
    (out / "t/two").write_text("edited")
    publish(out, {"t/one": "new"})
    assert held(out) == {"t/one": "new", "t/two": "edited", "t/mine": "added"}


def test_patterns_limit_what_is_replaced(tmp_path):
    with OutputFolder(tmp_path).adding("a.jpg") as path:
        path.write_text("picture")
    publish(tmp_path, {"a.csv": "1"}, "*.csv")
    publish(tmp_path, {"b.csv": "2"}, "*.csv")
    assert held(tmp_path) == {"a.jpg": "picture", "b.csv": "2"}
    OutputFolder(tmp_path).remove("*")
    assert not held(tmp_path)


@pytest.mark.parametrize("name", ["ours", "theirs"])
def test_a_users_file_in_the_way_is_refused_or_set_aside(tmp_path, name):
    publish(tmp_path, {"ours": "1", "other": "1"})
    (tmp_path / name).write_text("work")
    before = held(tmp_path)
    with pytest.raises(FusionError, match=f"{name} is in the way"):
        publish(tmp_path, {name: "2"})
    assert held(tmp_path) == before

    publish(tmp_path, {name: "2"}, overwrite=True)
    (tmp_path / name).write_text("more work")
    publish(tmp_path, {name: "3"}, overwrite=True)
    kept = {f"replaced/1/{name}": "work", f"replaced/2/{name}": "more work"}
    assert held(tmp_path) == {name: "3", **kept}


def test_a_stop_at_any_moment_is_mended_by_writing_again(tmp_path, monkeypatch):
    old, new = {"a": "1", "done": "1", "z": "1"}, {"a": "2", "done": "2", "y": "2"}
    for moment in range(7):
        out, calls = tmp_path / str(moment), count()
        publish(out, old)

        def stopping(act, calls=calls, moment=moment):
            def stand_in(*arguments, **options):
                if next(calls) == moment:
                    raise KeyboardInterrupt
                return act(*arguments, **options)

            return stand_in

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(Path, "replace", stopping(Path.replace))
            patch.setattr(Path, "unlink", stopping(Path.unlink))
            publish(out, new)
        assert "done" not in held(out) or held(out) in (old, new)
        publish(out, new)
        assert held(out) == new


@pytest.fixture(params=["flock", "no flock"])
def file_system(request, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    if request.param == "no flock":
        monkeypatch.setattr(fcntl, "flock", unsupported)


def test_one_command_at_a_time_holds_an_output(tmp_path, file_system):
    for _ in range(2):
        with claimed(tmp_path / "out"), pytest.raises(FusionError, match="Another command"):
            claimed(tmp_path / "out").__enter__()
        assert not list(tmp_path.iterdir())


def test_the_hold_of_a_killed_command_is_taken_over(tmp_path, file_system):
    (tmp_path / ".out.lock").write_text(f"{2**22 + 1}\n{socket.gethostname()}\n")
    with claimed(tmp_path / "out"):
        pass
    assert not list(tmp_path.iterdir())
