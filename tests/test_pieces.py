import pickle

import pytest
import torch
from torch.utils.data import DataLoader

import fusion
from fusion.inference.restoring import restore
from registry import FusionError


def test_a_loop_of_ones_own_scores_a_run_as_evaluate_does(tiny_store, quick, tmp_path):
    run = fusion.train("fused-fast", tiny_store, tmp_path, [*quick, "train.precision=32"])
    model, scorer = restore(run, "cpu").network, fusion.Scorer(tiny_store.classes)
    with torch.no_grad():
        for inputs, labels in DataLoader(fusion.BoardDataset(run.recipe, tiny_store, "test")):
            scorer.update(model(inputs), labels)
    assert scorer.scores().miou == pytest.approx(run.scores().miou, abs=1e-3)


def test_crops_differ_by_index_and_travel_to_a_worker_without_the_pixels(tiny_store, quick):
    crops = fusion.CropDataset(fusion.load_recipe("fused", quick), tiny_store)
    samples = list(crops)
    assert len(samples) == len(crops) == 8
    assert len({inputs["hsi"].sum().item() for inputs, _ in samples}) == 8
    side = 24 * tiny_store.modalities["rgb"].scale
    assert samples[0][0]["rgb"].shape == (3, side, side) and samples[0][0]["rgb"].max() <= 1

    sent = pickle.dumps(crops)
    assert len(sent) < 30_000
    assert torch.equal(pickle.loads(sent)[5][0]["hsi"], samples[5][0]["hsi"])


def test_another_task_is_refused(tiny_store):
    with pytest.raises(FusionError, match="segment"):
        fusion.CropDataset("detect", tiny_store)
