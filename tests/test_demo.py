import importlib
import socket

import pandas
import pytest


def test_the_demo_goes_from_files_to_a_report_offline(tmp_path, command, monkeypatch):
    demo = importlib.import_module("fusion.study.demo")
    monkeypatch.setattr(demo, "BOARDS", 4)
    monkeypatch.setattr(demo, "SMALL_MODEL", demo.SMALL_MODEL | {"train.steps": 3, "seeds": [0]})
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))

    status, out, _ = command("demo", "--out", tmp_path)
    assert status == 0 and "simulated" in out
    assert "These boards are simulated" in (tmp_path / "report.html").read_text()
    assert pandas.read_csv(tmp_path / "results.csv").variant.tolist() == ["rgb", "hsi", "fused"]
    assert "of which 3 are finished" in command("demo", "--out", tmp_path)[2]


def test_the_demo_leaves_a_folder_of_other_files_alone(tmp_path, command):
    (tmp_path / "boards.h5").write_text("mine")
    status, _, errors = command("demo", "--out", tmp_path)
    assert status == 1 and "Choose another --out" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["boards.h5"]
