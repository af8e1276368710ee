import cv2
import numpy as np
import pytest
from PIL import Image

from fusion.io.labels import Coding, read_labels
from fusion.io.mask_edges import seam_classes
from registry import FusionError

GREYS = np.array([0, 128, 255], np.uint8)
COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [128, 128, 0], [255, 0, 0]], np.uint8)


def coding_of(codes, **options):
    if codes.ndim == 1:
        return Coding({int(code): label for label, code in enumerate(codes)}, {}, **options)
    return Coding({}, {tuple(code): label for label, code in enumerate(codes.tolist())}, **options)


def discs(seed, classes):
    random = np.random.default_rng(seed)
    labels = np.zeros((90, 120), np.uint8)
    for _ in range(10):
        x, y, radius, label = random.integers([0, 0, 8, 1], [120, 90, 22, classes]).tolist()
        cv2.circle(labels, (x, y), radius, label, -1)
    return labels


def assert_never_wrong(path, coding, truth):
    labels = read_labels(path, coding)
    assert (labels == truth)[labels != 255].all()
    assert (labels != 255).mean() > 0.7


@pytest.mark.parametrize("codes", [GREYS[::2], GREYS, COLOURS])
@pytest.mark.parametrize("quality", [75, 95])
def test_a_jpeg_of_distinct_codes_gives_no_wrong_class(tmp_path, codes, quality):
    for seed in range(5):
        truth = discs(seed, len(codes))
        Image.fromarray(codes[truth]).save(tmp_path / "x.png", "JPEG", quality=quality)
        assert_never_wrong(tmp_path / "x.png", coding_of(codes), truth)


def test_a_jpeg_of_class_numbers_or_of_an_unknown_colour_is_refused(tmp_path):
    Image.fromarray(discs(0, 3)).save(tmp_path / "x.jpg")
    with pytest.raises(FusionError, match=r"JPEG.*as PNG"):
        read_labels(tmp_path / "x.jpg", coding_of(np.arange(3)))
    Image.fromarray(COLOURS[discs(0, 3)]).save(tmp_path / "x.jpg")
    with pytest.raises(FusionError, match=r"colour near #0.[78].0."):
        read_labels(tmp_path / "x.jpg", coding_of(COLOURS[:2]))


@pytest.mark.parametrize("codes", [GREYS[::2], GREYS, COLOURS])
def test_soft_edges_are_left_unlabelled(tmp_path, codes):
    for seed in range(5):
        truth = discs(seed, len(codes))
        Image.fromarray(cv2.GaussianBlur(codes[truth], (3, 3), 0)).save(tmp_path / "x.png")
        assert_never_wrong(tmp_path / "x.png", coding_of(codes), truth)
    with pytest.raises(FusionError, match="and more"):
        read_labels(tmp_path / "x.png", coding_of(codes, edges="exact"))


def test_a_class_that_is_not_listed_is_not_taken_for_soft_edges(tmp_path):
    Image.fromarray(cv2.GaussianBlur(GREYS[discs(0, 3)], (3, 3), 0)).save(tmp_path / "x.png")
    with pytest.raises(FusionError, match="holds 128,"):
        read_labels(tmp_path / "x.png", coding_of(GREYS[::2]))

    clicks = np.zeros((90, 120), np.uint8)
    clicks[40, 5::10] = range(10, 22)
    Image.fromarray(clicks).save(tmp_path / "x.png")
    with pytest.raises(FusionError, match="holds 10, 11"):
        read_labels(tmp_path / "x.png", coding_of(np.arange(3)))


@pytest.mark.parametrize("scale", [0.5, 0.8, 2, 4])
def test_interpolated_class_numbers_are_told_from_sharp_ones(scale):
    values = {0: 0, 1: 1, 2: 2, 3: 3}
    for seed in range(5):
        truth = discs(seed, 4)
        for method, is_smoothed in ((cv2.INTER_LINEAR, True), (cv2.INTER_NEAREST, False)):
            resized = cv2.resize(truth, None, fx=scale, fy=scale, interpolation=method)
            assert bool(seam_classes(resized, values)) == is_smoothed
