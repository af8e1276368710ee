import json

import cv2
import numpy as np
import pytest
from PIL import Image

from registry import FusionError

IDS = "abcde"
SQUARE = [[4, 2], [10, 2], [10, 8], [4, 8]]
"""On the photo of 16 x 12, which is twice as fine as the cube."""


def on_the_cube(rest):
    labels = np.full((6, 8), rest, np.uint8)
    labels[1:4, 2:5] = 1
    return labels


def labelme(folder, *more):
    shapes = [{"label": "ic", "points": SQUARE}, *more]
    (folder.path / "drawn").mkdir(exist_ok=True)
    for sample in IDS:
        content = {"shapes": shapes, "imagePath": "old.jpg", "imageHeight": 12, "imageWidth": 16}
        (folder.path / f"drawn/{sample}.json").write_text(json.dumps(content))
    return "drawn/{id}.json"


def coco(folder, ids=IDS):
    content = {
        "images": [{"id": n, "file_name": f"C:\\set\\rgb\\{one}.png"} for n, one in enumerate(ids)],
        "annotations": [
            {"image_id": n, "category_id": 5, "segmentation": [np.ravel(SQUARE).tolist()]}
            for n in range(len(ids))
        ],
        "categories": [{"id": 5, "name": "ic"}],
    }
    (folder.path / "all.json").write_text(json.dumps(content))
    return "all.json"


def cvat(folder):
    images = "".join(
        f'<image name="{sample}.png" width="16" height="12" subset="{subset}">'
        '<box label="ic" xtl="4" ytl="2" xbr="10" ybr="8"/></image>'
        for sample, subset in zip(IDS, ["Train"] * 3 + ["Validation", "Test"], strict=True)
    )
    (folder.path / "annotations.xml").write_text(f"<annotations>{images}</annotations>")
    return "annotations.xml"


@pytest.mark.parametrize("tool", [labelme, coco, cvat])
def test_shapes_on_the_photo_label_the_cube(folder, tool):
    store = folder.store(labels=tool(folder))
    assert store.label_grids() == ("rgb",)
    for sample in IDS:
        np.testing.assert_array_equal(store.labels(sample), on_the_cube(0))

    store = folder.store(boxes=folder.keys.pop("labels"))
    assert store.boxes("a").rows().tolist() == [[2, 1, 5, 4, 1]]


def test_what_is_not_drawn_is_unlabelled_unless_a_class_stands_for_it(folder):
    def rest(**keys):
        return folder.store(**keys).labels("a")[5, 7]

    assert rest(labels=labelme(folder), classes=["resistor", "ic"]) == 255
    assert rest(undrawn="resistor") == 0
    assert rest(classes=["others", "ic"], undrawn="unlabelled") == 255
    assert rest(undrawn=None) == 0
    click = {"label": "others", "shape_type": "point", "points": [[0.5, 11.5]]}
    assert rest(labels=labelme(folder, click)) == 255
    assert folder.store().labels("a")[5, 0] == 0
    with pytest.raises(FusionError, match="Did you mean 'others'"):
        rest(undrawn="other")


def test_a_label_that_is_no_class_is_refused_or_ignored_on_request(folder):
    pattern = labelme(
        folder, {"label": "tan", "shape_type": "rectangle", "points": [[0, 0], [2, 2]]}
    )
    with pytest.raises(FusionError, match="No class named 'tan'"):
        folder.store(labels=pattern)
    assert folder.store(ignore=["tan", "nan"]).labels("a")[0, :2].tolist() == [255, 0]


def test_one_file_for_all_leaves_out_nothing_unsaid(folder, command):
    folder.write(labels=coco(folder, "abcdz"))
    status, _, said = command("prepare", folder.path, "--out", folder.out)
    assert status == 1
    assert "z.png, which the dataset does not have" in said
    assert "e: all.json has no picture of that name" in said


def test_one_file_may_hold_the_shapes_of_both_cameras(folder):
    images = "".join(
        f'<image name="{name}" width="{8 * scale}" height="{6 * scale}">'
        f'<points label="{label}" points="0.5,0.5"/></image>'
        for sample in IDS
        for name, scale, label in ((f"{sample}.png", 2, "ic"), (f"{sample}.hdr", 1, "capacitor"))
    )
    (folder.path / "all.xml").write_text(f"<annotations>{images}</annotations>")
    store = folder.store(labels={"rgb": "all.xml", "hsi": "all.xml"})
    assert (store.labels("a", grid="rgb")[0, 0], store.labels("a")[0, 0]) == (1, 2)


def test_the_subsets_of_a_cvat_project_are_its_split(folder):
    split = folder.store(labels=cvat(folder)).split()
    assert split == {"train": ("a", "b", "c"), "val": ("d",), "test": ("e",)}


def test_palettes_in_different_orders_are_refused(folder):
    for sample, palette in zip(
        IDS, [[0, 0, 0, 255, 0, 0]] * 4 + [[255, 0, 0, 0, 0, 0]], strict=True
    ):
        image = Image.fromarray(folder.labels[sample] % 2)
        image.putpalette(palette)
        image.save(folder.path / f"labels/{sample}.png")
    with pytest.raises(FusionError, match="palettes are in different orders"):
        folder.store()


def test_interpolated_masks_are_refused_and_a_class_of_outlines_is_not(folder):
    def store_of(masks, **keys):
        for sample, mask in zip(IDS, masks, strict=True):
            folder.picture(f"rgb/{sample}.png", folder.random.integers(0, 256, (48, 64, 3), "u1"))
            folder.picture(f"labels/{sample}.png", mask)
        folder.out.unlink(missing_ok=True)
        return folder.store(labels={"rgb": "labels/{id}.png"}, **keys)

    sharp = np.zeros((48, 64), np.uint8)
    sharp[10:40, 10:50] = 2
    ringed = cv2.blur(sharp, (3, 3))
    np.testing.assert_array_equal(store_of([ringed] * 5).labels("a", grid="rgb"), ringed)

    masks = [ringed] * 4 + [sharp // 2]
    with pytest.raises(FusionError, match="thin lines of ic"):
        store_of(masks)
    labels = store_of(masks, mask_edges="smoothed").labels("a", grid="rgb")
    assert (labels == sharp)[labels != 255].all() and (labels != 255).mean() > 0.8
    assert (store_of(masks, mask_edges="exact").labels("a", grid="rgb") == ringed).all()
