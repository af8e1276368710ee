import json

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import fusion
from fusion.data.selection import Selection
from fusion.model import memory
from fusion.model.chain import Chain
from fusion.recipe.schema import DataConfig
from fusion.study import disturbances
from fusion.study.disturbances import Disturbed

WHOLE = (slice(0, 40), slice(0, 52))


@pytest.fixture
def views(tiny_store):
    selection = Selection(tiny_store, DataConfig(scales={"rgb": 2, "hsi": 1}))
    return [selection.view(board) for board in tiny_store.boards[:2]]


def spoilt(view, modality, disturb, window=WHOLE):
    return Disturbed(view, "board", modality, disturb).read(*window).values


def test_a_shift_is_in_frame_pixels_and_the_same_in_every_tile(views):
    plain = views[0].read(*WHOLE).values
    moved = spoilt(views[0], "rgb", disturbances.shifted(4))
    padded = np.pad(plain["rgb"], ((8, 8), (8, 8), (0, 0)), "symmetric")
    candidates = [padded[y : y + 80, x : x + 104] for y, x in ((0, 8), (16, 8), (8, 0), (8, 16))]
    assert sum(np.array_equal(moved["rgb"], one) for one in candidates) == 1
    assert np.array_equal(moved["hsi"], plain["hsi"])
    tile = spoilt(views[0], "rgb", disturbances.shifted(4), (slice(3, 20), slice(30, 52)))
    assert np.array_equal(tile["rgb"], moved["rgb"][6:40, 60:])


def test_shuffling_shows_another_boards_values(views):
    shown = spoilt(views[0], "hsi", disturbances.shuffled(lambda _: views[1]))
    assert np.array_equal(shown["hsi"], views[1].read(*WHOLE).values["hsi"])


def test_noise_and_masks_are_in_real_values(views):
    plain = views[0].read(*WHOLE).values["rgb"]
    noise = (
        spoilt(views[0], "rgb", disturbances.noisy(np.array([0.1, 0.2, 0])))["rgb"] - plain
    ) / 255
    assert noise.std((0, 1)) == pytest.approx([0.1, 0.2, 0], abs=0.01)
    masked = spoilt(views[0], "rgb", disturbances.masked(slice(1, 2), np.full(3, 0.2)))["rgb"]
    assert (masked[..., 1] == 51).all() and np.array_equal(masked[..., ::2], plain[..., ::2])


def test_rebuilt_bands_are_the_regression_on_the_others(views):
    plain = views[0].read(*WHOLE).values["hsi"].reshape(-1, 16).astype(float)
    others = np.delete(plain, slice(4, 6), 1)
    expected = LinearRegression().fit(others, plain[:, 4:6]).predict(others)
    disturb = disturbances.rebuilt(slice(4, 6), plain * views[0].gains["hsi"])
    shown = spoilt(views[0], "hsi", disturb)["hsi"].reshape(-1, 16)
    assert shown[:, 4:6] == pytest.approx(expected, abs=1e-3)
    assert np.array_equal(np.delete(shown, slice(4, 6), 1), others)


def test_probes_find_the_only_input_that_a_network_reads(
    tiny_store, small, tmp_path, command, scratch_registry
):
    from torch import nn

    from registry import register_encoder

    @register_encoder("first_bands")
    class FirstBands(nn.Conv2d):
        def __init__(self, modality, weight: float = 1):
            super().__init__(2, 8, 1)
            self.factor = weight

        def forward(self, values):
            return super().forward(values[:, :2] * self.factor)

    blind = ["model.encoders.hsi=first_bands", "model.encoders.rgb={name: first_bands, weight: 0}"]
    longer = ["train.steps=40", "train.rate=0.03", "data.scales.rgb=1"]
    run = fusion.train("fused", tiny_store, tmp_path, [*small, *blind, *longer])
    found = json.loads(command("probe", tmp_path, "--json")[1])

    assert found["undisturbed"] == run.scores("test").miou
    changed = [p for p in found["probes"] if p["score"] != found["undisturbed"]]
    assert {p["modality"] for p in changed} == {"hsi"}
    assert {p["kind"] for p in changed} == {"removed", "shuffled", "noise", "masked", "rebuilt"}
    assert [p["label"] for p in changed if p["kind"] == "masked"] == ["400–440 nm"]


def test_an_untouched_modality_is_encoded_once_and_scores_the_same(
    tiny_store, small, tmp_path, monkeypatch
):
    run = fusion.train("fused", tiny_store, tmp_path, small)
    encode, calls = Chain.forward, []
    monkeypatch.setattr(Chain, "forward", lambda *given: calls.append(1) or encode(*given))
    kept, with_memory = fusion.probe(run, samples=1), len(calls)
    monkeypatch.setattr(memory, "MAX_BYTES", -1)
    plain = fusion.probe(run, samples=1)

    assert kept == plain and kept.samples == 1
    assert len(calls) - 2 * with_memory >= len(kept.probes)
