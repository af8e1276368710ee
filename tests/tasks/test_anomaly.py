import json

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn import metrics

import fusion
from fusion.io.boxes import Boxes
from fusion.tasks.anomaly.heat import Heat
from fusion.tasks.anomaly.metrics import WINDOW
from fusion.tasks.anomaly.task import Anomaly
from registry import Modality
from registry.catalogue import MODELS
from tests.tasks.scoring import score

QUICK = ["model.pretrained=false", "train.steps=3", "train.crop=64"]


def test_window_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    is_defective = random.random((6, 7)) < 0.4
    heats = (30 + random.normal(size=is_defective.shape) + is_defective).round(3)
    centres = (np.argwhere(is_defective)[:, ::-1] + 0.5) * WINDOW
    truth = Boxes(np.hstack([centres - 9, centres + 9]), np.zeros(len(centres), int))
    task = Anomaly(("good", "defective"))
    scores = score(task, [(Heat(np.kron(heats, np.ones((4, 4))), 32), truth)])

    wanted, heats = is_defective.ravel(), heats.ravel()
    assert scores.auroc == pytest.approx(metrics.roc_auc_score(wanted, heats))
    assert scores.f1 == pytest.approx(max(metrics.f1_score(wanted, heats >= h) for h in heats))


def test_verdicts_need_no_labels_in_training(deeppcb, make_pair, tmp_path):
    run = fusion.train("defects-unlabelled", deeppcb / "store.h5", tmp_path / "run", QUICK)
    assert run.scores("test").f1 == run.scores("test").boards_caught == 1

    predictor, (template, tested, boxes) = fusion.load(run), make_pair(20)
    assert predictor.predict(tested=template, template=template).verdict == "good"
    result = predictor.predict(tested=tested, template=template)
    hottest = np.unravel_index(result.heat.argmax(), tested.shape)
    assert Boxes.from_rows(boxes).covered(tested.shape)[hottest]
    result.save(tmp_path / "out")
    assert json.loads((tmp_path / "out/verdict.json").read_text())["verdict"] == "defective"


def test_the_distance_ignores_a_shift(make_pair):
    template, tested, _ = make_pair(0)
    modalities = {name: Modality(name, 1) for name in ("tested", "template")}
    model = MODELS["feature_distance"].build(modalities, {"pretrained": False})

    def distance(picture):
        pair = (torch.tensor(one[None, None] / 255) for one in (picture, template))
        return model(dict(zip(modalities, pair, strict=True))).max()

    assert distance(np.roll(template, (5, -7), (0, 1))) < 1e-3 * distance(tested)


def test_good_boards_alone_give_a_threshold(make_pair, tmp_path):
    for number in range(6):
        template = make_pair(number)[0]
        Image.fromarray(template).save(tmp_path / f"{number}_a.png")
        Image.fromarray(np.roll(template, 1, 0)).save(tmp_path / f"{number}_b.png")
    (tmp_path / "none.txt").touch()
    (tmp_path / "dataset.yaml").write_text(
        "classes: [defect]\nboxes: none.txt\nframe: tested\nregistered: true\n"
        "modalities: {tested: '{id}_b.png', template: '{id}_a.png'}"
    )
    fusion.prepare(tmp_path, tmp_path / "good.h5")
    run = fusion.train("defects-unlabelled", tmp_path / "good.h5", tmp_path / "run", QUICK)
    template, tested, _ = make_pair(9)
    assert run.scores("val").false_alarms == 0
    assert fusion.load(run).predict(tested=tested, template=template).verdict == "defective"
