import json

import numpy as np
import pytest
from PIL import Image

import fusion
from registry import FusionError

SPLIT = {"train": ("a", "b"), "val": ("c",), "test": ("d",)}
MASK = np.kron([[0, 1], [2, 255]], np.ones((10, 20))).astype(np.uint8)
BOX = "<bndbox><xmin>11</xmin><ymin>9</ymin><xmax>30</xmax><ymax>12</ymax></bndbox>"
TURNED = [[18, 0, 22, 20, 0]]


def voc(inside=BOX):
    return f"<annotation><object><name>ic</name>{inside}</object></annotation>"


def coco(*objects):
    return json.dumps(
        {
            "images": [{"id": n, "file_name": f"{name}.png"} for n, name in enumerate("abcd")],
            "categories": [{"id": 1, "name": "ic"}],
            "annotations": [
                {"image_id": n, "category_id": 1, **one} for n in range(4) for one in objects
            ],
        }
    )


def photo(name):
    return np.random.default_rng([*name.encode()]).integers(255, size=(20, 40, 3), dtype=np.uint8)


@pytest.fixture
def prepared(tmp_path):
    """Writes files, one for each sample if the name has `{}`. None stands for a photo."""

    def prepare(files, source=""):
        for pattern, content in files.items():
            for name in {pattern.replace("{}", sample) for sample in "abcd"}:
                path = tmp_path / "set" / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, str):
                    path.write_text(content)
                else:
                    Image.fromarray(photo(name) if content is None else content).save(path)
        made = fusion.prepare(tmp_path / "set" / source, tmp_path / "store.h5", overwrite=True)
        return fusion.Store(made.path)

    return prepare


@pytest.mark.parametrize(
    "files",
    [
        {"instances.json": coco({"bbox": [10, 8, 20, 4], "attributes": {"rotation": 90}})},
        {
            "{}.xml": voc(
                f"{BOX}<attributes><attribute><name>rotation</name><value>270.0</value>"
                "</attribute></attributes>"
            )
        },
        {
            "{}.xml": voc(
                "<robndbox><cx>20</cx><cy>10</cy><w>20</w><h>4</h><angle>1.570796327</angle>"
                "</robndbox>"
            )
        },
        {"classes.txt": "ic", "labels/{}.txt": "0 0.45 0 0.55 0 0.55 1 0.45 1"},
        {"classes.txt": "ic", "labels/{}.txt": "0 0,5 0,5 0,1 1"},
        {"classes.txt": "ic", "labels/{}.txt": "0 0.5 0.5 0.1 1 0.5 0.2 2 0 0 0"},
        {
            "data.yaml": "train: images\nnames: [ic]\nkpt_shape: [2, 2]",
            "labels/{}.txt": "0 0.5 0.5 0.1 1 0.5 0.2 0.5 0.8",
        },
        {"labels_default.json": coco({}), "keypoints.json": coco({"bbox": [18, 0, 4, 20]})},
    ],
)
def test_turned_boxes_and_boxes_with_keypoints(prepared, files):
    store = prepared({"images/{}.png": None} | files)
    assert store.boxes("a").rows() == pytest.approx(np.array(TURNED), abs=1e-4)


def test_a_brush_of_cvat_is_an_object_and_a_crowd_is_counted(prepared, capsys):
    brush = {"segmentation": {"size": [20, 40], "counts": [360, 80, 360]}, "iscrowd": 1}
    objects = coco(brush | {"attributes": {"occluded": False}}, brush)
    store = prepared({"{}.png": None, "instances.json": objects})
    assert store.boxes("a").rows().tolist() == [TURNED[0], [18, 0, 22, 20, 255]]
    assert "4 boxes are marked as crowds" in capsys.readouterr().err


@pytest.mark.parametrize("previews", ["AnnotationsVisualization", "Annotations", "checked"])
def test_previews_are_not_taken_for_the_photos(prepared, previews):
    files = {"JPEGImages/{}.png": None, f"{previews}/{{}}.png": None, "Annotations/{}.xml": voc()}
    stored = prepared(files).scene("a", ["rgb"]).read(slice(None), slice(None)).values["rgb"]
    np.testing.assert_array_equal(stored, photo("JPEGImages/a.png"))


def test_two_pictures_that_fit_alike_are_refused(prepared):
    with pytest.raises(FusionError, match="may belong to"):
        prepared({"one/{}.png": None, "two/{}.png": None, "Annotations/{}.xml": voc()})


@pytest.mark.parametrize(
    "lists",
    [
        {"train.txt": "a.png\nb.png", "val.txt": "c.png", "test.txt": "d.png"},
        {"ic_train.txt": "a.png 1\nb.png -1", "ic_val.txt": "c  1", "ic_test.txt": "d 1"},
        {"Train.txt": "a\nb", "Validation.txt": "c", "Test.txt": "d", "default.txt": "a\nb\nc\nd"},
    ],
)
def test_voc_lists_however_they_are_spelled(prepared, lists):
    lists = {f"ImageSets/Main/{name}": text for name, text in lists.items()}
    store = prepared({"JPEGImages/{}.png": None, "Annotations/{}.xml": voc(), **lists})
    assert store.split() == SPLIT


def in_parts(*layouts):
    line = "0 0.5 0.5 0.1 1"
    return {
        layout.format(part=part, name=name): None if layout.endswith("png") else line
        for layout in layouts
        for part, names in SPLIT.items()
        for name in names
    }


@pytest.mark.parametrize(
    "files",
    [
        {"classes.txt": "ic"},
        {"data.yaml": "train: images/train\nval: images/val\nnames: [ic]"},
        {"data.yaml": "train: images/train\nval: gone\ntest: images/test\nnames: [ic]"},
    ],
)
def test_yolo_keeps_the_parts_that_its_folders_state(prepared, files):
    pictures = in_parts("images/{part}/{name}.png", "labels/{part}/{name}.txt")
    assert prepared(pictures | files).split() == SPLIT


def test_yolo_stops_at_a_part_that_it_cannot_find_among_other_pictures(prepared):
    files = {"data.yaml": "train: train\nval: val\ntest: exam\nnames: [ic]"}
    files |= {
        k.replace("test", "final"): v
        for k, v in in_parts("{part}/{name}.png", "{part}/{name}.txt").items()
    }
    with pytest.raises(FusionError, match="`test` is exam"):
        prepared(files)


def test_coco_takes_its_split_from_the_pictures_folders(prepared):
    files = in_parts("images/{part}/{name}.png") | {"all.json": coco({"bbox": [1, 1, 5, 5]})}
    assert prepared(files).split() == SPLIT


COLOURS = np.zeros((256, 3), np.uint8)
COLOURS[[1, 2, 255]] = (250, 50, 83), (0, 0, 255), (224, 224, 192)
LABEL_MAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nic:250,50,83::\nled:0,0,255::"


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        ({"SegmentationClass/{}.png": MASK}, ("background", "class_1", "class_2")),
        (
            {
                "SegmentationClass/{}.png": COLOURS[MASK],
                "SegmentationObject/{}.png": MASK,
                "Annotations/{}.xml": "<annotation/>",
                "labelmap.txt": LABEL_MAP,
            },
            ("background", "ic", "led"),
        ),
        (
            {
                "SegmentationClassPNG/{}.png": MASK,
                "SegmentationClassVisualization/{}.jpg": None,
                "class_names.txt": "_background_\nic\nled",
            },
            ("_background_", "ic", "led"),
        ),
    ],
)
def test_voc_segmentation_folders(prepared, files, classes):
    lists = {f"ImageSets/Segmentation/{part}.txt": "\n".join(ids) for part, ids in SPLIT.items()}
    store = prepared({"JPEGImages/{}.jpg": None} | lists | files)
    assert (store.classes, store.split()) == (classes, SPLIT)
    np.testing.assert_array_equal(store.labels("a"), MASK)


def test_a_labelme_folder_gives_boxes_or_masks_as_they_are_drawn(prepared):
    def drawn(*shapes):
        shapes = [{"label": a, "shape_type": b, "points": c} for a, b, c in shapes]
        content = {"shapes": shapes, "imageHeight": 20, "imageWidth": 40}
        return prepared({"{}.png": None, "{}.json": json.dumps(content)})

    box = ("ic", "rectangle", [[18, 0], [22, 20]])
    assert drawn(box).boxes("a").rows().tolist() == TURNED
    store = drawn(box, ("led", "point", [[3.5, 2.5]]))
    assert store.classes == ("ic", "led")
    assert store.labels("a")[2, [2, 3, 19]].tolist() == [255, 1, 0]
