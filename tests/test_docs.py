"""Run the commands and Python of the walk-through pages, on simulated boards and briefly."""

import json
import re
import shlex
import shutil
import site
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image

import fusion
from fusion.io.envi import write_envi
from fusion.model import chain
from fusion.simulate.dataset import write_dataset
from fusion.simulate.pcb_vision import write_pcb_vision
from fusion.training import fitting, plan
from registry import catalogue

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Ten boards and two new ones, in the folders that the pages name."""
    made, folder = (tmp_path_factory.mktemp(name) for name in ("made", "workspace"))
    write_dataset(made, 12, size=(48, 64), bands=16)
    names = [*(f"boards/{{}}/a{n}" for n in range(10, 20)), "new/{}/b01", "new/{}/b02"]
    for number, name in enumerate(names, 1):
        for old, new in (("rgb", "photos"), ("hsi", "cubes"), ("labels", "masks")):
            for file in (made / old).glob(f"board{number:02}.*"):
                target = folder / name.format(new)
                target.parent.mkdir(parents=True, exist_ok=True)
                file.rename(target.with_suffix(file.suffix))
    return folder


@pytest.fixture
def follow(workspace, command, monkeypatch, scratch_registry, offline_wandb):
    """Does what a page says. Gives the names that its Python left."""
    monkeypatch.chdir(workspace)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for module in (plan, fitting):
        monkeypatch.setattr(module, "automatic_steps", lambda *_: 2)
    override = chain.pretrained_override
    monkeypatch.setattr(chain, "pretrained_override", lambda plugin, _: override(plugin, False))

    def run(page, extra=(), study=()):
        names = {"__name__": "notebook"}
        text = (ROOT / "docs" / page).read_text("utf-8")
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
            if file := re.match(r"# (\S+\.(yaml|py|toml))\n", block):
                Path(file[1]).parent.mkdir(exist_ok=True)
                Path(file[1]).write_text(block)
            elif language == "python":
                exec(compile(block, page, "exec"), names)
            elif language == "sh":
                for program, *words in (shlex.split(line, True) for line in block.splitlines()):
                    if program == "pip":
                        install(words)
                        continue
                    words += study * (words[0] == "ablate")
                    status, _, errors = command(*words, *extra * (words[0] in ("train", "ablate")))
                    assert (program, status) == ("fusion", 0), errors
        return names

    return run


def install(words):
    """Into the workspace and with no download, so that the environment stays as it is."""
    options = ["--target", "site", "--no-deps", "--no-build-isolation", "--no-index", "--quiet"]
    subprocess.run([sys.executable, "-m", "pip", *words, *options], check=True)
    site.addsitedir(str(Path("site").resolve()))
    catalogue._load_installed.cache_clear()


@pytest.fixture
def with_store(workspace):
    text = (ROOT / "docs/start-data.md").read_text("utf-8")
    (workspace / "boards/dataset.yaml").write_text(re.search("```yaml\n(.*?)```", text, re.S)[1])
    fusion.prepare(workspace / "boards", workspace / "boards.h5")


def test_from_files_to_a_report(follow):
    summary = follow("start-data.md")["summary"]

    assert [(c.baseline, c.boards) for c in summary.comparisons] == [("rgb", 10), ("hsi", 10)]
    assert all(c.interval for c in summary.comparisons)
    assert summary.question in Path("study/report.html").read_text("utf-8")
    assert Path("boards.alignment/index.html").exists() and Image.open("spectra.png")


def test_an_encoder_of_ones_own(follow, with_store):
    study = follow("start-encoder.md")["study"]

    assert {c.variant for c in study.summary.comparisons} == {"two_layers", "band_ratios"}
    assert len(list(Path("encoders/runs").glob("band_ratios-*"))) == 3
    assert all((run / "wandb.json").exists() for run in Path("encoders/runs").iterdir())
    assert "&lt;h1&gt;" in study._repr_html_()


def test_new_boards_exported_and_streaming(follow, with_store):
    names = follow("start-predict.md")

    assert set(pandas.read_csv("results/summary.csv").board) == {"b01", "b02"}
    run, export = (np.array(Image.open(f"{out}/labels.png")) for out in ("results/b01", "exported"))
    assert (run == export).mean() > 0.97
    assert names["labels"].shape == run.shape


def test_training_with_plug_ins_and_a_teacher(follow, with_store):
    follow("training.md", ["train.batch=2", "train.crop=32"])

    last = {
        name: fusion.open_run(f"runs/{name}").history()[-1]
        for name in ("sparse", "student", "sign")
    }
    terms = [
        last["sparse"][f"loss_{name}"] for name in ("cross_entropy", "dice", "entropy", "levels")
    ]
    assert last["sparse"]["loss"] == pytest.approx(np.dot(terms, [1, 0.5, 0.1, 0.2]), rel=1e-4)
    assert last["sign"]["rate"] == fusion.open_run("runs/sign").recipe.train.rate / 2
    assert last["student"]["loss_distillation"] > 0
    assert "val_miou" in pandas.read_csv("my_logs/lightning_logs/version_0/metrics.csv")


def test_a_format_of_ones_own_and_arrays_in_memory(follow):
    names = follow("readers.md")
    assert fusion.open_raster("scan.cub").read().mean() == pytest.approx(
        names["counts"].mean() / 1e4
    )

    names = follow("data.md")
    labels = fusion.Store(names["prepared"].path).labels("c")
    assert (labels == (names["cubes"]["c"][..., 0] > 0.5)).all()


def test_one_scene_and_its_bands(follow):
    random, wavelengths = np.random.default_rng(0), np.arange(400, 640, 20)
    truth = np.arange(1, 5, dtype="u1").reshape(2, 2).repeat(16, 0).repeat(16, 1)
    cube = random.normal(0.4, 0.02, (32, 32, 12)).astype("f4")
    cube[..., 7] += 0.1 * truth
    is_train = random.random(truth.shape) < 0.2
    Path("scene").mkdir(exist_ok=True)
    write_envi(Path("scene/cube.img"), cube, wavelengths.tolist(), "bsq")
    Image.fromarray(truth + random.random(truth.shape, "f4")).save("scene/heights.tif")
    Image.fromarray(truth * is_train).save("scene/train.png")
    Image.fromarray(truth * ~is_train).save("scene/test.png")

    follow("scenes.md", ["train.batch=2"])
    assert np.sum(fusion.open_run("runs/drawn").scores().confusion) == truth.size - 4 * 30
    assert Image.open("runs/scene/map.png") and Image.open("map/labels.png").size == (32, 32)

    assert 7 in follow("bands.md", ["train.batch=2"])["summary"].bands
    assert fusion.open_run("runs/five").record.modalities["hsi"].channels == 5


def test_a_loop_of_ones_own(follow, with_store):
    names = follow("own-loop.md")

    assert 0 < names["scorer"].scores().miou < 1
    stored = fusion.Store("boards.h5").homography("a17", "rgb")
    assert names["alignment"].homography == pytest.approx(stored, abs=0.3)
    assert names["photo"].shape == (96, 128, 3)


def test_a_metric_and_a_task_of_ones_own(follow, with_store):
    """The simulated copper is a blend of two bands, and one corner of it was not measured."""
    for number in range(1, 11):
        cube = fusion.open_raster(f"boards/cubes/a{number + 9}.hdr").read()
        share = cube[..., [3, 12]].mean(2, dtype="f4")
        share[:5, :5] = np.nan
        for folder in ("photos", "cubes", "copper"):
            Path("metal", folder).mkdir(parents=True, exist_ok=True)
        write_envi(Path(f"metal/cubes/m{number:02}.img"), cube, None, "bsq")
        Image.fromarray(share).save(f"metal/copper/m{number:02}.tif")
        photo = (255 * cube[..., :3].clip(0, 1)).astype("u1")
        Image.fromarray(photo).save(f"metal/photos/m{number:02}.png")
    follow("tasks.md", ["train.batch=2", "train.crop=24"], study=["seeds=[0]"])

    fair = json.loads(Path("runs/fair/metrics.json").read_text())
    recalls = [own["recall"] for own in fair["per_class"].values() if own["recall"] is not None]
    assert fair["worst_recall"] == pytest.approx(min(recalls))

    run = fusion.open_run("runs/copper")
    assert list(run.record.modalities) == ["rgb", "hsi"]
    errors = []
    for name in run.record.source.splits["test"]:
        files = {"rgb": f"metal/photos/{name}.png", "hsi": f"metal/cubes/{name}.hdr"}
        truth = np.array(Image.open(f"metal/copper/{name}.tif"))
        errors.append(np.abs(fusion.load(run).predict(files).values[0] - truth))
    assert run.scores("test").mae == pytest.approx(np.nanmean(errors), rel=0.02)
    assert np.load("shares/values.npy").shape == (1, 48, 64)
    summary = json.loads(Path("copper-study/summary.json").read_text())
    assert (summary["metric"], summary["higher_is_better"]) == ("mae", False)
    assert len(summary["variants"]) == 3 and not summary["failures"]


def test_learning_from_few_labels(follow, with_store):
    study = ["seeds=[0]", "grid.data.label_share=[0.5]"]
    follow("pretraining.md", ["train.batch=2", "train.crop=24"], study)

    summary = json.loads(Path("few-labels/summary.json").read_text())
    assert len(summary["variants"]) == 2 and not summary["failures"]
    for run, parent in (("tuned", "pre"), ("again", "few")):
        (parents,) = fusion.open_run(f"runs/{run}").record.parents.values()
        assert parents == [fusion.open_run(f"runs/{parent}").record.identity]


def test_weights_in_and_out(follow, with_store):
    sys.path.insert(0, str(Path.cwd()))  # As in a notebook.
    names = follow("weights.md")

    assert names["logits"].shape == (1, 4, 48, 64)
    assert names["saved"].scores().confusion == names["run"].scores().confusion
    assert names["imported"].record.is_plain_module and names["stem"].record.files
    assert len(fusion.open_run("runs/both").record.members) == 2


def test_the_papers_tables_from_its_zip(follow, workspace, tmp_path):
    archive = write_pcb_vision(tmp_path, [1, 2, 3, 4, 12, 18], bands=24, zipped=True)
    shutil.copy(archive, workspace)
    small = ["model.encoders.hsi.widths=[4,8]", "train.steps=1", "train.batch=1", "train.crop=24"]
    only = ["only=[patches-unet]", "seeds=[0]", "probes=false"]
    follow("pcb-vision.md", small + only)

    for folder, labels in (("paper", "general"), ("paper-monoseg", "monoseg")):
        (run,) = Path(folder, "runs").iterdir()
        assert json.loads((run / "metrics.json").read_text())["label_set"] == labels
        assert len(list(Path(folder, "tables").glob("paper-*.tex"))) == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
