"""Against the files that the real client writes offline. No test reaches a server."""

import json
import runpy
import struct
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import wandb
import yaml
from lightning.pytorch.loggers.logger import DummyLogger
from PIL import Image
from wandb.proto.wandb_internal_pb2 import Record

import fusion
from registry import FusionError

SCRIPTS = Path(__file__).parents[2] / "scripts"
BLOCK = 32768


def records(folder):
    """A run file is a LevelDB log after a 7-byte header."""
    content, position, parts = next(folder.glob("*.wandb")).read_bytes(), 7, b""
    while position + 7 <= len(content):
        if (left := -position % BLOCK) and left < 7:
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        parts += content[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):
            yield Record.FromString(parts)
            parts = b""


class Logged:
    def __init__(self, folder):
        self.folder, self.records = folder, list(records(folder))
        self.run = self.of("run")[0]
        self.config = {item.key: json.loads(item.value_json) for item in self.run.config.update}
        self.rows = [
            {".".join(i.nested_key) or i.key: json.loads(i.value_json) for i in row.item}
            for row in self.of("history")
        ]
        self.values = {key: value for row in self.rows for key, value in row.items()}

    def of(self, kind):
        return [getattr(record, kind) for record in self.records if record.HasField(kind)]

    def table(self, key):
        return json.loads((self.folder / "files" / self.values[f"{key}.path"]).read_text())


def logged(folder):
    runs = [Logged(path) for path in folder.glob("wandb/offline-run-*")]
    return {one.run.display_name: one for one in runs}


@pytest.fixture(scope="module", autouse=True)
def no_login(tmp_path_factory):
    """Hides the credentials of whoever runs the tests."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_MODE", "WANDB_DATA_DIR"):
            patch.delenv(name, raising=False)
        for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR"):
            patch.setenv(name, str(home))
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setattr("builtins.input", lambda *_: pytest.fail("It prompted."))
        yield
        wandb.teardown()


@pytest.fixture(scope="module")
def study(tiny_store, small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked")
    overrides = [*small, "seed=0", "train.validate_every=2", "probes=false"]
    fusion.ablate("modalities", tiny_store, folder, [*overrides, "only=hsi"])
    for _ in range(2):
        result = fusion.ablate(
            "modalities", tiny_store, folder, [*overrides, "only=[hsi,fused]"], wandb="team/boards"
        )
    return result, logged(folder)


def test_each_run_is_logged_once_in_the_studys_group(study):
    result, runs = study
    assert len(list(result.folder.glob("wandb/offline-run-*"))) == 3
    assert runs.keys() == {"hsi, seed 0", "fused, seed 0", "summary"}
    places = {(one.run.entity, one.run.project, one.run.run_group) for one in runs.values()}
    assert places == {("team", "boards", f"modalities-{result.folder.name}")}
    assert all(one.of("exit")[0].exit_code == 0 for one in runs.values())
    assert "model" not in {a.type for one in runs.values() for a in one.of("artifact")}


@pytest.mark.parametrize("variant", ["hsi", "fused"])
def test_a_run_has_its_config_curves_tables_and_overlays(study, variant):
    result, runs = study
    one = runs[f"{variant}, seed 0"]
    scores = fusion.open_run(next(result.folder.glob(f"runs/{variant}-*"))).scores("test")
    assert (one.config["variant"], one.config["train"]["steps"]) == (variant, 4)
    assert [row["step"] for row in one.rows if "val_miou" in row] == [2, 4]
    assert [row["step"] for row in one.rows if "loss" in row] == [2, 4]
    assert {"loss_dice", "rate", "gradient_norm", "val_loss", "val_iou/ic"} <= one.values.keys()
    assert one.values["test/miou"] == scores.miou
    assert [row[1] for row in one.table("test/classes")["data"]] == [
        own.iou for own in scores.per_class.values()
    ]
    counts = [row[2] for row in one.table("test/confusion_table")["data"]]
    assert counts == np.ravel(scores.confusion).tolist()
    masks = one.values["test/overlays.all_masks"][0]
    assert masks.keys() == {"prediction", "truth"}
    assert np.array(Image.open(one.folder / "files" / masks["truth"]["path"])).shape == (394, 512)


def test_a_run_that_trains_is_followed_through_lightning(study):
    rows = study[1]["fused, seed 0"].rows
    pictured = [row for row in rows if "val_overlays.all_masks" in row]
    assert [(row["step"], row["trainer/global_step"]) for row in pictured] == [(2, 2), (4, 4)]


def test_offline_tables_wait_inside_the_study(study):
    result, runs = study
    artifacts = [artifact for one in runs.values() for artifact in one.of("artifact")]
    paths = [Path(entry.local_path) for one in artifacts for entry in one.manifest.contents]
    assert paths and all(path.is_relative_to(result.folder) and path.exists() for path in paths)


def test_the_summary_run_has_the_comparison(study):
    result, runs = study
    (row,) = runs["summary"].table("study/comparisons")["data"]
    assert row[:4] == ["fused", "hsi", "no verdict", result.summary.comparisons[0].difference]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_dashboard_shows_only_what_is_logged(study):
    pytest.importorskip("wandb_workspaces")
    dashboard = runpy.run_path(SCRIPTS / "wandb_dashboard.py")["dashboard"]("team", "boards")
    keys = {key.partition(".")[0] for one in study[1].values() for key in one.values}
    shown = set()
    for panel in (panel for section in dashboard.sections for panel in section.panels):
        for field in ("y", "metrics", "media_keys", "table_name"):
            shown |= set(np.atleast_1d(getattr(panel, field, [])).tolist())
    assert len(shown) == 10 and shown <= keys


def test_weights_go_up_only_on_request(tiny_store, small, tmp_path, command):
    words = ["train", "hsi", "--data", tiny_store.path, "--out", tmp_path / "run", *small]
    status, _, errors = command(*words, "--wandb", "boards", "--wandb-checkpoints")
    assert status == 0 and "wandb sync" in errors
    (model,) = [a for a in logged(tmp_path / "run")["run"].of("artifact") if a.type == "model"]
    assert {entry.path for entry in model.manifest.contents} == {"run.json", "weights.safetensors"}


@pytest.mark.parametrize("broken", ["init", "Image", "Run.log", "Run.finish"])
def test_a_failure_never_costs_the_run(broken, tiny_store, small, tmp_path, monkeypatch, capsys):
    def fail(*_, **__):
        raise OSError("the disk is on fire")

    with monkeypatch.context() as patch:
        patch.setattr(f"wandb.{broken}", fail)
        run = fusion.train("hsi", tiny_store, tmp_path, small, wandb="boards")
    assert run.scores("test") and "the disk is on fire" in capsys.readouterr().err
    if broken == "init":
        fusion.train("hsi", tiny_store, tmp_path, small, wandb="boards")
        assert "test/miou" in logged(tmp_path)[tmp_path.name].values


@pytest.fixture
def agent(monkeypatch):
    wandb.teardown()
    names = {"WANDB_SWEEP_ID": "sweep", "WANDB_RUN_ID": "trial", "WANDB_PROJECT": "boards"}
    for name, value in names.items():
        monkeypatch.setenv(name, value)


def test_a_sweep_trial_logs_the_metric_it_tunes(tiny_store, small, tmp_path, monkeypatch, agent):
    sweep = yaml.safe_load((SCRIPTS / "wandb_sweep.yaml").read_text())
    trial = [f"{k}={v.get('min') or v['values'][0]}" for k, v in sweep["parameters"].items()]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["", "fused", str(tiny_store.path), *small, *trial])
    runpy.run_path(str(SCRIPTS / "wandb_sweep.py"), run_name="__main__")
    wandb.teardown()
    (one,) = logged(tmp_path / "sweeps/sweep/trial").values()
    assert (one.run.run_id, one.run.sweep_id) == ("trial", "sweep")
    assert sweep["metric"]["name"] in one.values


def test_a_trial_that_an_agents_function_has_begun_is_joined(tiny_store, small, tmp_path, agent):
    with wandb.init(mode="offline", dir=tmp_path, config={"train.rate": 0.01}) as trial:
        overrides = [*small, f"train.rate={trial.config['train.rate']}"]
        fusion.train("hsi", tiny_store, tmp_path / "run", overrides, wandb="boards")
        trial.log({"mine": 1})
    wandb.teardown()
    (one,) = logged(tmp_path).values()
    assert {"val/miou", "loss", "mine"} <= one.values.keys() and not logged(tmp_path / "run")
    with pytest.raises(FusionError, match="one W&B run"):
        fusion.ablate("modalities", tiny_store, tmp_path / "study", wandb="boards")


class Server:
    """Stands in for the client when it is online. It keeps each run's rows by its id."""

    def __init__(self):
        self.rows, self.times_out, self.is_down, self._init = {}, False, False, wandb.init

    def init(self, **arguments):
        if arguments.get("mode") == "offline":
            return self._init(**arguments)
        if self.is_down:
            raise wandb.errors.CommError("timed out")
        rows = self.rows.setdefault(arguments["id"], [])
        summary = {key: value for row in rows for key, value in row.items()}
        run = Mock(id=arguments["id"], resumed=bool(rows), summary=summary, log=rows.append)
        run.offline = run.disabled = False
        if self.times_out and arguments["settings"].get("finish_timeout_raises"):
            run.finish.side_effect = TimeoutError
        return run


@pytest.fixture
def server(monkeypatch):
    server = Server()
    monkeypatch.setattr(wandb, "login", lambda **_: True)
    monkeypatch.setattr(wandb, "init", server.init)
    monkeypatch.setattr("fusion.tracking.live.overlays", lambda *_: [])
    monkeypatch.setattr("fusion.tracking.results.overlays", lambda *_: [])
    return server


@pytest.fixture
def train(tiny_store, small, tmp_path, monkeypatch):
    """Trains for 6 steps, or is interrupted once the validation of step 4 is logged."""
    monkeypatch.setattr("fusion.training.checkpoints.SAVE_SECONDS", 0)
    overrides = [*small, "train.steps=6", "train.validate_every=2"]

    class Interrupter(DummyLogger):
        def log_metrics(self, metrics, step=None):
            if step == 4 and "val_miou" in metrics:
                raise KeyboardInterrupt

    def run(interrupted=False):
        loggers = [Interrupter()] * interrupted
        with pytest.raises(KeyboardInterrupt) if interrupted else nullcontext():
            fusion.train("hsi", tiny_store, tmp_path, overrides, wandb="boards", loggers=loggers)

    return run


def test_a_resumed_online_run_logs_each_step_once(server, train):
    train(interrupted=True)
    train()
    (rows,) = server.rows.values()
    for key in ("loss", "val_miou"):
        assert [row["step"] for row in rows if key in row] == [2, 4, 6]


def test_an_offline_attempt_shares_no_id_with_the_online_run(server, train, tmp_path):
    server.is_down = True
    train(interrupted=True)
    server.is_down = False
    train()
    (attempt,), (rows,) = logged(tmp_path).values(), server.rows.values()
    assert attempt.run.run_id not in server.rows and "val_miou" in attempt.values
    assert sorted(row["step"] for row in rows if "val_miou" in row) == [2, 4, 6]


def test_an_upload_that_timed_out_is_sent_again(server, train):
    for times_out in (True, False, False):
        server.times_out = times_out
        train()
    (rows,) = server.rows.values()
    assert sum("test/miou" in row for row in rows) == 2


@pytest.mark.parametrize("options", [{"wandb": "a/b/c"}, {"wandb_checkpoints": True}])
def test_a_wrong_request_is_refused_before_training(options, tiny_store, tmp_path):
    with pytest.raises(FusionError, match="--wandb"):
        fusion.train("hsi", tiny_store, tmp_path / "run", **options)
