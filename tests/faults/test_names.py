"""Class, board and variant names stay text wherever they are written."""

import csv
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
import yaml

import fusion

TAG, FORMULA, MARKS, PATH = NAMES = ["<u>x", "=1+1", "a_b%", "$(touch made) 'a' ..&{}"]
BRIEFLY = {"train.steps": 30, "train.batch": 4, "train.crop": 16, "train.rate": 0.02}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def folder(tiny_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    for kind in ("rgb", "hsi", "labels"):
        (folder / kind).mkdir()
        for number, name in enumerate([*NAMES, "a", "b", "c", "d"], 1):
            for file in (tiny_dataset.parent / kind).glob(f"board{number:02}.*"):
                shutil.copy(file, folder / kind / f"{name}{file.suffix}")
    splits = {"train": [*"abc"], "val": ["d"], "test": NAMES}
    description = yaml.safe_load(tiny_dataset.read_text()) | {"classes": NAMES, "splits": splits}
    (folder / "dataset.yaml").write_text(yaml.safe_dump(description))
    fusion.prepare(folder, folder / "boards.h5")

    names = [*NAMES, "../../outside"]
    variants = {name: {"train.focus": index / 10} for index, name in enumerate(names)}
    study = {"name": TAG, "base": "hsi", "variants": variants, "seeds": [0], "probes": False}
    (folder / "study.yaml").write_text(yaml.safe_dump(study | BRIEFLY, sort_keys=False))
    study = fusion.ablate(folder / "study.yaml", folder / "boards.h5", folder / "study")
    run = folder / "study/runs" / study.runs[0].entry.run
    fusion.predict(run, {"hsi": folder / "hsi"}, folder / "results", envi=True)
    fusion.features(
        folder / "boards.h5", folder / "features", sizes=[5], families=["rgb"], classes=NAMES[1:]
    )
    return folder


def test_in_pages_and_plots(folder):
    files = [*folder.rglob("*.html"), *folder.rglob("*.svg")]
    assert len(files) > 4 and not any("u" in Page(file).tags for file in files)
    assert all(name in Page(folder / "study/report.html").text for name in NAMES)


def test_in_spreadsheets(folder):
    for file in folder.rglob("*.csv"):
        cells = {cell for row in csv.reader(file.read_text("utf-8").splitlines()) for cell in row}
        assert not any(cell.startswith(("=", "+", "@")) for cell in cells), file
        if file.name in ("results.csv", "summary.csv", "classes-iou.csv"):
            assert {TAG, f"'{FORMULA}", MARKS, PATH} <= cells


def test_in_latex(folder):
    text = (folder / "study/tables/classes-iou.tex").read_text("utf-8")
    assert r"\textless{}u\textgreater{}x" in text and r"a\_b\%" in text
    assert r"\$(touch made) 'a' ..\&\{\}" in text


def test_in_paths(folder):
    assert len(list((folder / "study/runs").iterdir())) == 5
    assert not list(folder.parent.glob("outside*")) and not list(folder.glob("outside*"))
    assert all((folder / "results" / name / "labels.png").exists() for name in NAMES)


def test_in_a_slurm_script(folder, tmp_path, monkeypatch):
    """Stand-ins for Slurm's commands keep the script, which is then run as a node would."""
    programs = {
        "sbatch": f'cp "$1" {tmp_path}/job.sh; echo Submitted batch job 7',
        "srun": f"printf '%s\\n' \"$@\" > {tmp_path}/arguments",
        "squeue": "true",
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("fusion.study.slurm.POLL_SECONDS", (0, 0))
    monkeypatch.setattr("fusion.study.slurm.GRACE_SECONDS", 0)

    out = tmp_path / f"{TAG} {FORMULA} {PATH}"
    fusion.ablate(folder / "study.yaml", folder / "boards.h5", out, slurm=True)
    subprocess.run(["bash", "job.sh"], cwd=tmp_path, check=True)

    assert str(out / "slurm") in (tmp_path / "arguments").read_text().splitlines()
    assert not (tmp_path / "made").exists()
    assert len(json.loads((out / "slurm/jobs.json").read_text())["jobs"]) == 5
