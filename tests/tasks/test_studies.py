import json

import pytest

import fusion


@pytest.mark.parametrize(
    ("base", "metric"),
    [("defects", "map"), ("defects-unlabelled", "f1"), ("paper/defects-inception", "macro_f1")],
)
def test_every_task_gets_a_study_with_probes_and_wandb(
    base, metric, deeppcb, tmp_path, offline_wandb
):
    study = {"base": base, "variants": {"a": {}, "b": {"train.batch": 3}}, "seeds": [0]}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    briefly = ["model.pretrained=false", "train.steps=2", "train.batch=2"]
    out = tmp_path / "study"
    summary = fusion.ablate(
        tmp_path / "study.yaml", deeppcb / "store.h5", out, briefly, wandb="project"
    ).summary

    assert summary.metric == metric and not summary.failures
    assert any(variant.probes for variant in summary.variants)
    receipts = [json.loads(path.read_text()) for path in out.rglob("wandb*.json")]
    assert [receipt["whole"] for receipt in receipts if "whole" in receipt] == [True] * 3


def test_a_pair_is_compared_with_each_picture_alone(deeppcb, tmp_path):
    settings = ["base=defects", "train.steps=2", "train.batch=2", "seeds=[0]", "probes=false"]
    summary = fusion.ablate("modalities", deeppcb / "store.h5", tmp_path, settings).summary
    assert [own.baseline for own in summary.comparisons] == ["tested", "template"]
    assert not summary.failures
