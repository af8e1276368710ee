import json

import numpy as np
import pytest
from sklearn import metrics

import fusion
from fusion.io.boxes import Boxes
from fusion.tasks.anomaly import Anomaly, Heat
from fusion.tasks.verdicts import WINDOW


def test_window_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    is_defective = random.random((6, 7)) < 0.4
    heats = (30 + random.normal(size=is_defective.shape) + is_defective).round(3)
    centres = (np.argwhere(is_defective)[:, ::-1] + 0.5) * WINDOW
    truth = Boxes(np.hstack([centres - 9, centres + 9]), np.zeros(len(centres), int))
    task = Anomaly(("good", "defective"))
    scores = task.score({"a": task.compare(Heat(np.kron(heats, np.ones((4, 4))), 32), truth)})

    wanted, heats = is_defective.ravel(), heats.ravel()
    assert scores.auroc == pytest.approx(metrics.roc_auc_score(wanted, heats))
    assert scores.f1 == pytest.approx(max(metrics.f1_score(wanted, heats >= h) for h in heats))
    assert task.choices(scores)["threshold"] > heats[~wanted].max()


def test_verdicts_need_no_labels_in_training(deeppcb, make_pair, tmp_path):
    changes = ["model.pretrained=false", "train.steps=3", "train.crop=64"]
    run = fusion.train("defects-unlabelled", deeppcb / "store.h5", tmp_path / "run", changes)
    assert run.scores("test").f1 == run.scores("test").boards_caught == 1

    predictor, (template, tested, boxes) = fusion.load(run), make_pair(20)
    assert predictor.predict(tested=template, template=template).verdict == "good"
    result = predictor.predict(tested=tested, template=template)
    hottest = np.unravel_index(result.heat.argmax(), tested.shape)
    assert Boxes.from_rows(boxes).covered(tested.shape)[hottest]
    result.save(tmp_path / "out")
    assert json.loads((tmp_path / "out/verdict.json").read_text())["verdict"] == "defective"
