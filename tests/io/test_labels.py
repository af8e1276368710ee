from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fusion.io.envi import write_envi
from fusion.io.labels import Coding, read_board_mask, read_labels
from registry import FusionError

LABELS = np.random.default_rng(0).integers(0, 3, (9, 11), np.uint8)
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 128, 255]], np.uint8)
BY_VALUE = Coding({0: 0, 1: 1, 2: 2, 255: 255}, {})
BY_COLOUR = Coding({}, {tuple(colour): label for label, colour in enumerate(COLOURS.tolist())})


def saved(path, pixels, palette=None):
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(palette.ravel().tolist())
    image.save(path)
    return path


def test_every_way_of_saving_indices(tmp_path):
    np.save(tmp_path / "x.npy", LABELS.astype(int))
    for path in (
        saved(tmp_path / "grey.png", LABELS),
        saved(tmp_path / "deep.png", LABELS.astype(np.uint16)),
        saved(tmp_path / "thrice.png", np.dstack([LABELS] * 3)),
        saved(tmp_path / "palette.png", LABELS, COLOURS),
        saved(tmp_path / "palette.tif", LABELS, COLOURS),
        saved(tmp_path / "float.tif", LABELS.astype(np.float32)),
        write_envi(tmp_path / "envi", LABELS.astype(np.float32), fields={"data ignore value": 0}),
        tmp_path / "x.npy",
    ):
        np.testing.assert_array_equal(read_labels(path, BY_VALUE), LABELS)


def test_colours_count_and_not_their_place_in_the_palette(tmp_path):
    for path in (
        saved(tmp_path / "colour.png", COLOURS[LABELS]),
        saved(tmp_path / "palette.png", 2 - LABELS, COLOURS[::-1]),
    ):
        np.testing.assert_array_equal(read_labels(path, BY_COLOUR), LABELS)


@pytest.mark.parametrize("stray", [7, 1.5, -1, 257, np.inf])
def test_a_value_outside_the_classes_is_named(tmp_path, stray):
    values = LABELS.astype(np.float32)
    values[3, 3] = stray
    with pytest.raises(FusionError, match=f"mask.hdr holds {stray},"):
        read_labels(write_envi(tmp_path / "mask", values), BY_VALUE)


def test_unknown_colours_are_named(tmp_path):
    path = saved(tmp_path / "x.png", COLOURS[LABELS] // 2)
    with pytest.raises(FusionError, match="#7f0000"):
        read_labels(path, BY_COLOUR)
    with pytest.raises(FusionError, match="in colour"):
        read_labels(path, BY_VALUE)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from([".png", ".tif"]), st.floats(0, 1), st.binary(min_size=1, max_size=3))
def test_a_damaged_mask_is_refused_or_holds_only_classes(tmp_path_factory, suffix, place, junk):
    path = saved(tmp_path_factory.getbasetemp() / f"damaged{suffix}", LABELS)
    content = path.read_bytes()
    start = int(place * len(content))
    path.write_bytes(content[:start] + junk + content[start + len(junk) :])
    try:
        labels = read_labels(path, BY_VALUE)
    except FusionError:
        return
    assert set(np.unique(labels)) <= {0, 1, 2, 255}


@pytest.mark.parametrize(("name", "bright"), [("x.jpg", 255), ("x.png", 1)])
def test_a_board_mask_is_thresholded(tmp_path, name, bright):
    board = np.zeros((30, 40), bool)
    board[5:21, 7:33] = True
    np.testing.assert_array_equal(
        read_board_mask(saved(tmp_path / name, board * np.uint8(bright))), board
    )


@pytest.mark.parametrize("suffix", [".png", ".gif", ".bmp"])
def test_a_grey_palette_means_the_greys_that_it_shows(tmp_path, suffix):
    greys = np.array([2, 255, 0], np.uint8)
    path = saved(tmp_path / f"x{suffix}", LABELS, np.repeat(greys, 3))
    np.testing.assert_array_equal(read_labels(path, BY_VALUE), greys[LABELS])
    with pytest.raises(FusionError, match="holds 7,"):
        read_labels(saved(path, LABELS, np.repeat([0, 2, 7], 3)), BY_VALUE)


def test_black_and_white_are_two_classes_by_number_or_by_value(tmp_path):
    two = LABELS % 2
    for path in (
        saved(tmp_path / "bits.png", two.view(bool)),
        saved(tmp_path / "palette.png", two, np.repeat([0, 255], 3)),
    ):
        for values in ({0: 0, 1: 1, 255: 255}, {0: 0, 255: 1}):
            np.testing.assert_array_equal(read_labels(path, Coding(values, {})), two)


def test_what_is_transparent_is_not_drawn(tmp_path):
    alpha = np.array([128, 0, 128], np.uint8)[LABELS]
    image = Image.fromarray(LABELS)
    image.putpalette(COLOURS.ravel().tolist())
    image.save(tmp_path / "palette.png", transparency=1)
    junk = np.array([[0, 0, 0], [9, 99, 9], [2, 2, 2]], np.uint8)
    for path, coding in (
        (saved(tmp_path / "colour.png", np.dstack([COLOURS[LABELS], alpha])), BY_COLOUR),
        (saved(tmp_path / "grey.png", np.dstack([junk[LABELS], alpha])), BY_VALUE),
        (tmp_path / "palette.png", BY_VALUE),
    ):
        np.testing.assert_array_equal(read_labels(path, coding), np.array([0, 255, 2])[LABELS])
        filled = read_labels(path, replace(coding, undrawn=0))
        np.testing.assert_array_equal(filled, np.array([0, 0, 2])[LABELS])


def test_nan_and_the_declared_no_data_value_are_unlabelled(tmp_path):
    values = np.array([np.nan, -9999, 2], np.float32)[LABELS]
    path = write_envi(tmp_path / "mask", values, fields={"data ignore value": -9999})
    labels = read_labels(path, replace(BY_VALUE, undrawn=0))
    np.testing.assert_array_equal(labels, np.array([255, 255, 2])[LABELS])
