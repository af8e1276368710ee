from collections import Counter

import cv2
import numpy as np
import pytest

from registry import Feature, FusionError, Modality
from registry.catalogue import FEATURES
from registry.feature import Extractor
from registry.testing import CUBE, PHOTO, check_feature
from scripts import features_per_window as direct

PAPER = [*direct.COLOUR, *direct.ON_GREY]


def extractor(*names, modality=PHOTO):
    return Extractor(modality, [(FEATURES[name], {}) for name in names])


def described(name, grey):
    extract = extractor(name, modality=Modality("grey", 1))
    row = extract(np.uint8(grey)[None, ..., None], 1 / 255)[0]
    return {c.name.removeprefix(f"{name}_"): v for c, v in zip(extract.columns, row, strict=True)}


def windows_of(side):
    """Blocks, discs and lines with noise, and then a flat window."""
    random = np.random.default_rng(side)
    windows = np.full((9, side, side, 3), 60, np.uint8)
    for window in windows[:-1]:
        corner, size = random.integers(side - 2, size=2), random.integers(2, side, size=2)
        cv2.rectangle(window, corner, corner + size, random.integers(240, size=3).tolist(), -1)
        cv2.circle(window, (side // 2, side // 2), side // 3, (230, 200, 170), -1)
        window[:, corner[0] // 4] = 220
        window += random.integers(16, size=window.shape, dtype=np.uint8)
    return windows


def test_the_papers_families_have_its_column_counts():
    columns = extractor(*PAPER).columns
    assert Counter(c.kind for c in columns) == {"colour": 156, "shape": 815, "texture": 229}
    assert len({c.name for c in columns}) == 1200


@pytest.mark.parametrize("name", [name for name in PAPER if name != "lbp"])
def test_a_family_agrees_with_a_call_for_each_window(name):
    for side in (5, 10, 25):
        windows = windows_of(side)
        expected = np.array([direct.describe(window, [name]) for window in windows])
        assert extractor(name)(windows, 1 / 255) == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert expected.std(0).any()


def test_binary_patterns_agree_with_scikit_image():
    # Distinct values, since scikit-image settles a tie by the rounding of its interpolation.
    grey = np.random.default_rng(0).permutation(225).reshape(15, 15).astype(np.uint8)
    assert [*described("lbp", grey).values()] == pytest.approx(direct.lbp(grey))


STRIPES = np.tile([0, 0, 255, 255], (8, 2))


def test_runs_of_stripes():
    found = described("glrlm", STRIPES)
    # Across, 32 runs of two. Down, 8 runs of eight. Half are of level 1 and half of level 16.
    assert [found[f"0_{key}"] for key in ("sre", "lre", "rp", "rln")] == [1 / 4, 4, 1 / 2, 32]
    assert [found[f"90_{key}"] for key in ("lre", "hgre", "gln")] == [64, (1 + 256) / 2, 4]


def test_differences_and_autocorrelation_of_stripes():
    found = described("glds", STRIPES)
    entropy = -(3 / 7 * np.log(3 / 7) + 4 / 7 * np.log(4 / 7))
    assert [found["0_mean"], found["0_entropy"]] == pytest.approx([255 * 3 / 7, entropy])
    assert found["90_contrast"] == 0
    assert described("autocorrelation", STRIPES) == {"0": -1, "45": -1, "90": 1, "135": -1}


def test_tamura_of_stripes():
    found = described("tamura", STRIPES)
    assert [found["contrast"], found["directionality"]] == pytest.approx([127.5, 1])
    fine, wide = (np.tile(np.repeat([0, 255], n), (16, 8 // n)) for n in (1, 8))
    assert described("tamura", fine)["coarseness"] == 1 < described("tamura", wide)["coarseness"]


def test_a_straight_border_has_dimension_one():
    found = described("sfta", np.tile(np.repeat([0, 255], 8), (16, 1)))
    figures = [found[f"above_4_{key}"] for key in ("dimension", "grey", "size")]
    assert figures == pytest.approx([1, 1, 1 / 16])


def test_laws_energy_of_a_ramp():
    # The edge mask answers a slope of 1 with 8, the level mask sums to 16, and the transpose is 0.
    found = described("laws", np.tile(np.arange(15), (15, 1)))
    assert found["le_med"] == pytest.approx(8 * 16 / 255 / 2, rel=1e-4)
    assert found["ee_mean"] == pytest.approx(0, abs=1e-5)


def test_the_histogram_agrees_with_numpy():
    window = windows_of(10)[0]
    counts = [np.histogram(plane + 0.01, 10, (0, 255))[0] for plane in cv2.split(window)]
    assert extractor("histogram")(window[None], 1 / 255)[0] == pytest.approx(np.ravel(counts) / 100)


def test_spectral_form_ignores_the_light():
    spectrum = np.linspace(0.1, 0.4, CUBE.channels) ** 2
    window = spectrum * np.array([[1.0, 2.0], [3.0, 2.0]])[..., None]
    dim, bright = extractor("spectral_shape", modality=CUBE)(np.stack([window, 3 * window]))
    assert dim[:16] == pytest.approx(bright[:16], abs=1e-5)
    expected = [2 * spectrum.mean(), 2 * spectrum.std(), spectrum.mean() / 2**0.5, 0]
    assert dim[16:] == pytest.approx(expected, abs=1e-3)
    assert extractor("spectrum", modality=CUBE)(window[None])[0] == pytest.approx(2 * spectrum)


@pytest.mark.parametrize("name", FEATURES.all())
def test_every_family_conforms(name):
    check_feature(name, CUBE if name.startswith("spectr") else PHOTO)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (lambda grey: np.where(grey.std((1, 2)), 1, np.nan)[:, None], "NaN"),
        (lambda grey: grey.mean((1, 2)), "names call for"),
        (lambda grey: (grey - grey.mean()).mean((1, 2))[:, None], "own pixels"),
    ],
)
def test_the_check_finds_a_faulty_family(answer, complaint):
    class Faulty(Feature):
        kind, names = "texture", ["value"]

        def __call__(self, windows):
            return answer(windows.grey)

    with pytest.raises(AssertionError, match=complaint):
        check_feature(Faulty)


def test_a_cube_or_an_unscaled_picture_is_refused():
    with pytest.raises(FusionError, match="for pictures"):
        extractor("lab", modality=CUBE)
    with pytest.raises(FusionError, match="white is 1"):
        extractor("lab")(windows_of(5))
