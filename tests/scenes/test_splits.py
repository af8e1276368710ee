import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_cdt, label

from fusion.data import scene_samples
from fusion.data.regions import regions_of, set_aside, with_every_class
from registry import UNLABELLED, FusionError


def gap(first, second):
    return distance_transform_cdt(~first, "chessboard")[second].min()


@pytest.mark.parametrize("margin", [0, 4, 6])
def test_separate_ground_keeps_its_margin_and_every_class(farm, whole, select, pixels, margin):
    selection = select(whole, margin=margin)
    train, val, test = (pixels(selection, split) for split in ("train", "val", "test"))

    assert gap(test, train | val) > margin and not (train & val).any()
    assert set(farm.truth[train]) == set(farm.truth[test]) == {1, 2, 3, 4}
    assert 0.2 < test.sum() / np.count_nonzero(farm.truth) < 0.45
    assert selection.caveat is None


@pytest.mark.parametrize("seed", range(8))
def test_any_class_that_spans_the_margin_is_on_both_sides(seed):
    random = np.random.default_rng(seed)
    labels = np.full((90, 90), UNLABELLED, np.uint8)
    for place in range(25):
        (height, width), (top, left) = random.integers(1, 14, 2), np.multiply(divmod(place, 5), 18)
        labels[top : top + height, left : left + width] = random.integers(14)
    test = with_every_class(labels, set_aside(labels, 0.3, random), 0.3, 4)
    train = distance_transform_cdt(~test, "chessboard") > 4

    for class_ in np.unique(labels)[:-1]:
        members = labels == class_
        assert (members & train).any()
        assert (members & test).any() == (max(map(np.ptp, np.nonzero(members))) > 4)


def test_a_field_is_never_cut_between_regions(farm):
    regions = regions_of(farm.truth - np.uint8(1))
    for class_ in (1, 2, 3, 4):
        fields, count = label(farm.truth == class_)
        assert all(len(set(regions[fields == field])) == 1 for field in range(1, count + 1))
    assert ((regions > 0) == (farm.truth > 0)).all()


def test_published_maps_are_honoured(farm, mapped, select, pixels):
    selection, maps = select(mapped), farm.maps
    train, val = pixels(selection, "train"), pixels(selection, "val")

    assert (selection.labels("test") == maps["test"] - np.uint8(1)).all()
    assert ((train ^ val) == (maps["train"] > 0)).all() and 0.07 < val.sum() / train.sum() < 0.12
    assert "overlap test pixels" in selection.caveat
    assert select(mapped, validation=0).splits["val"] == ()


def test_a_published_validation_map_is_used_as_it_is(farm, select, pixels):
    maps = farm.maps
    val = maps["test"] * (np.arange(84) < 10)
    store = farm.store("with-val", train=maps["train"], val=val, test=maps["test"] - val)
    assert (pixels(select(store), "val") == (val > 0)).all()
    assert (pixels(select(store), "train") == (maps["train"] > 0)).all()


def test_maps_that_share_pixels_are_refused(farm):
    shared = np.count_nonzero(farm.maps["train"])
    with pytest.raises(FusionError, match=f"{shared} pixels are labelled in both"):
        farm.store("shared", train=farm.maps["train"], test=farm.truth)


def test_pixels_of_each_class_are_drawn_anew_and_at_most_half(farm, whole, mapped, select, pixels):
    first, second = (select(whole, per_class=70, draw=draw) for draw in (0, 1))
    taken = pixels(first, "train") | pixels(first, "val")

    assert np.bincount(farm.truth[taken]).tolist() == [0, 70, 70, 70, 64]
    assert (pixels(first, "test") == ((farm.truth > 0) & ~taken)).all()
    assert (pixels(first, "test") != pixels(second, "test")).any()
    assert first.regions("test") == second.regions("test")
    assert (first.labels("train") == select(mapped, per_class=70).labels("train")).all()


def test_pixels_of_each_class_need_one_scene(tiny_store, select):
    with pytest.raises(FusionError, match="draws pixels from one scene"):
        select(tiny_store, per_class=5)


def test_folds_test_every_pixel_once_beyond_the_margin(farm, whole, select, pixels):
    folds = [select(whole, folds={"count": 3, "index": index}) for index in range(3)]
    names = [region for fold in folds for region in fold.regions("test")]

    assert (sum(pixels(fold, "test") for fold in folds) == (farm.truth > 0)).all()
    assert all(gap(pixels(fold, "test"), pixels(fold, "train")) > 4 for fold in folds)
    assert len(set(names)) == len(names)
    assert set(map(whole.group, names)) == set(select(whole, per_class=1).regions("test"))


@pytest.mark.parametrize("kind", ["whole", "mapped"])
def test_folds_of_the_training_pixels_leave_the_test_alone(request, kind, select, pixels):
    store = request.getfixturevalue(kind)
    plain = select(store, validation=0)
    folds = [select(store, folds={"count": 3, "index": i, "pool": "training"}) for i in range(3)]

    assert (sum(pixels(fold, "test") for fold in folds) == pixels(plain, "train")).all()
    for fold in folds:
        assert not (pixels(fold, "train") & (pixels(fold, "test") | pixels(plain, "test"))).any()
        assert (fold.valid("train") <= plain.valid("train")).all()


def test_regions_share_out_the_test_pixels(whole, select, pixels):
    selection = select(whole)
    regions = selection.regions("test")
    assert len(regions) >= 8
    assert (sum(pixels(selection, region) for region in regions) == pixels(selection, "test")).all()


def test_a_large_scene_is_handed_out_in_tiles(farm, whole, select, monkeypatch):
    expected = {split: select(whole).labels(split) for split in ("train", "test")}
    for name, value in {"WHOLE_SIDE": 64, "TILE": 32, "CONTEXT": 8}.items():
        monkeypatch.setattr(scene_samples, name, value)
    selection = select(whole)

    for split, labels in expected.items():
        found = []
        for region in (r for sample in selection.boards(split) for r in selection.regions(sample)):
            own, view = selection.labels(region), selection.view(region)
            assert max(view.shape) <= 48
            spectra = view.read(*(slice(0, side) for side in view.shape)).values["hsi"]
            found.append(np.column_stack([own[own != UNLABELLED], spectra[own != UNLABELLED]]))
        cube = whole.scene("scene", ["hsi"]).arrays["hsi"]
        wanted = np.column_stack([labels[labels != UNLABELLED], cube[labels != UNLABELLED]])
        assert sorted(np.vstack(found).tolist()) == sorted(wanted.tolist())


def test_no_data_has_no_label_in_any_split(farm, select, pixels):
    has_data = cv2.erode((farm.truth > 0).view(np.uint8), np.ones((7, 7), np.uint8)) > 0
    store = farm.store("holes", cube=np.where(has_data[..., None], farm.cube, np.nan))
    selection = select(store, margin=0)
    assert (sum(pixels(selection, split) for split in selection.splits) == has_data).all()
