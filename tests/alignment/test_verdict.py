import json

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.stats import binom

import fusion
from fusion.alignment.check import Evidence
from fusion.alignment.geometry import translation
from fusion.alignment.search import same_extent, same_way_up
from registry import FusionError, register_aligner


@pytest.mark.parametrize("hits", [5, 20, 60])
def test_significance_bounds_the_binomial_tail_closely(hits):
    centres = np.argwhere(np.ones((10, 10))) * 16 + 7.5
    evidence = Evidence(centres, np.arange(100) < hits, np.full(100, 0.08), np.ones(100))
    exact = -np.log10(binom.sf(hits - 1, 100, 0.08))
    assert exact - 1.5 < evidence.significance <= exact


@pytest.fixture(scope="module")
def texture():
    def draw(seed):
        noise = cv2.GaussianBlur(np.random.default_rng(seed).random((400, 400), "f4"), (0, 0), 2.5)
        return np.where(noise > 0.5, 200, 50).astype("u1")

    return draw


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    """A refusal would otherwise wait for every search."""
    monkeypatch.setattr("fusion.alignment.aligner.SEARCHES", (same_extent, same_way_up))


def test_a_small_share_is_enough_if_it_is_spread_and_not_mirrored(texture, scratch_registry):
    squares = np.kron(np.random.default_rng(0).random((10, 10)) < 0.3, np.ones((40, 40))) > 0
    other = np.where(squares, texture(1), texture(2))
    alignment = fusion.align(texture(1), other)
    assert alignment.ok and alignment.score < 0.42 and alignment.significance > 15
    assert alignment.map_points([[200, 200]]) == pytest.approx(np.full((1, 2), 200), abs=0.3)

    register_aligner("mirror")(lambda: lambda *_: [[-1, 0, 399], [0, 1, 0], [0, 0, 1]])
    assert "two sides" in fusion.align(texture(1), other[:, ::-1], aligner="mirror").reason


def test_boards_that_share_only_their_rim_are_refused(texture):
    sibling = texture(1)
    sibling[36:-36, 36:-36] = texture(2)[36:-36, 36:-36]
    alignment = fusion.align(texture(1), sibling)
    assert not alignment.ok and alignment.significance > 15 and "one family" in alignment.reason


def test_a_given_matrix_is_scored_and_left_as_it_is(drawn, scan):
    picture, truth = scan(drawn(1))
    right = fusion.align(drawn(1), picture, matrix=truth)
    wrong = fusion.align(drawn(1), picture, matrix=translation(12, 9) @ truth)
    assert right.ok and right.score > 0.9 and (right.homography == truth).all()
    assert not wrong.ok and wrong.score < 0.2 and "15.0 px away" in wrong.reason


def dataset(folder, photos, scans, extra=""):
    for name, photo, scan in zip("abc", photos, scans, strict=False):
        Image.fromarray(photo).save(folder / f"{name}.png")
        np.save(folder / f"{name}.npy", np.repeat(scan, 2, axis=2))
    modalities = "modalities: {rgb: '{id}.png', hsi: {path: '{id}.npy', band_axis: last}}\n"
    (folder / "dataset.yaml").write_text(modalities + extra)
    return folder


def test_prepare_shows_that_a_given_matrix_is_off(drawn, scan, tmp_path, command):
    picture, truth = scan(drawn(1))
    given = {"a": {"rgb": {"matrix": (translation(12, 9) @ truth).tolist()}}}
    dataset(tmp_path, [drawn(1)], [picture], f"alignments: {json.dumps(given)}")
    status, _, errors = command("prepare", tmp_path, "--out", tmp_path / "x.h5")
    assert status == 0 and "15.0 px away" in errors
    assert fusion.Store(tmp_path / "x.h5").alignment("a", "rgb").score < 0.2
    assert "15.0 px away" in (tmp_path / "x.alignment/index.html").read_text()


def test_swapped_copies_of_one_design_are_found(drawn, scan, tmp_path):
    photos = [drawn(1) for _ in range(3)]
    photos[1][200:300, 250:400] = drawn(2)[200:300, 250:400]
    photos[2] //= 2
    a, b, c = (scan(photo, degrees=3 * n)[0] for n, photo in enumerate(photos))
    assert not fusion.prepare(dataset(tmp_path, photos, [a, b, c]), tmp_path / "x.h5").unaligned

    with pytest.raises(FusionError, match=r"b \(rgb\): .* swapped with one of"):
        fusion.prepare(dataset(tmp_path, photos, [b, a, c]), tmp_path / "y.h5")


def test_a_swap_of_different_boards_is_named(drawn, scan, tmp_path):
    dataset(tmp_path, [drawn(1), drawn(2)], [scan(drawn(2))[0], scan(drawn(1))[0]])
    with pytest.raises(FusionError, match=r"a \(rgb\): .* swapped with one of b"):
        fusion.prepare(tmp_path, tmp_path / "x.h5")
