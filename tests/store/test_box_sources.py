import json

import numpy as np
import pytest
from PIL import Image

import fusion
from registry import UNLABELLED, FusionError

WIDTH, HEIGHT = 80, 50
BOXES = [[10, 5, 30, 25, 0], [40, 20, 80, 50, 1]]
YOLO = "0 0.25 0.3 0.25 0.4\n1 0.75 0.7 0.5 0.6\n"
PARTS = {"train": ["a", "b"], "valid": ["c"], "test": ["d"]}
SPLIT = {"train": ("a", "b"), "val": ("c",), "test": ("d",)}


def write(path, text=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if text is not None:
        path.write_bytes(text.encode())
        return
    random = np.random.default_rng([*str(path).encode()])
    Image.fromarray(random.integers(255, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)).save(path)


def prepared(source):
    out = (source if source.is_dir() else source.parent) / "store.h5"
    fusion.prepare(source, out)
    return fusion.Store(out)


def assert_usual(store, split=SPLIT):
    assert store.box_classes == ("ic", "led")
    assert split is None or store.split() == split
    for board in store.boards:
        assert store.boxes(board).rows() == pytest.approx(np.array(BOXES), abs=1e-3)


def yolo(folder, description, layout="{part}/{kind}/{name}", parts=PARTS):
    for part, names in parts.items():
        for name in names:
            write(folder / layout.format(part=part, kind="images", name=f"{name}.jpg"))
            write(folder / layout.format(part=part, kind="labels", name=f"{name}.txt"), YOLO)
    write(folder / "data.yaml", description)
    return folder


ROBOFLOW = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [ic, led]"


@pytest.mark.parametrize(
    "description",
    [
        ROBOFLOW,
        ROBOFLOW.replace("..", "/content/drive/MyDrive/set-3"),
        ROBOFLOW.replace("/", "\\").replace("..", "C:\\Users\\me\\set"),
        "path: /gone/set\n" + ROBOFLOW.replace("../", "").replace("[ic, led]", "{1: led, 0: ic}"),
    ],
)
def test_yolo_paths_from_another_machine_are_found(tmp_path, description):
    assert_usual(prepared(yolo(tmp_path, description)))


def test_yolo_parts_may_be_lists_of_pictures(tmp_path):
    for part, names in PARTS.items():
        write(tmp_path / f"{part}.txt", "".join(f"/old/images/{part}/{n}.jpg\r\n" for n in names))
    description = "train: train.txt\nval: [valid.txt]\ntest: test.txt\nnames: [ic, led]"
    assert_usual(prepared(yolo(tmp_path, description, "{kind}/{part}/{name}") / "data.yaml"))


def test_yolo_polygons_become_boxes_and_a_picture_may_have_none(tmp_path):
    yolo(tmp_path, ROBOFLOW, parts=PARTS | {"train": ["a", "b", "e"]})
    polygon = "\ufeff0 0.125 0.1 0.375 0.2 0.2 0.5\r\n\r\n1.0 0.75 0.7 0.5 0.6 0.93"
    write(tmp_path / "train/labels/a.txt", polygon)
    write(tmp_path / "train/labels/b.txt", "")
    (tmp_path / "train/labels/e.txt").unlink()
    store = prepared(tmp_path)
    assert store.boxes("a").rows() == pytest.approx(np.array(BOXES))
    assert len(store.boxes("b")) == len(store.boxes("e")) == 0
    assert store.split()["train"] == ("a", "b", "e")


def test_every_bad_yolo_file_is_named_at_once(tmp_path):
    yolo(tmp_path, ROBOFLOW)
    write(tmp_path / "train/labels/a.txt", "2 0.5 0.5 0.1 0.1")
    write(tmp_path / "train/labels/b.txt", YOLO + "0 20 15 20 20")
    write(tmp_path / "valid/labels/c.txt", "0 0.5 nan 0.1 0.1")
    write(tmp_path / "test/labels/d.txt", "0 0.5 0.5 0.1")
    with pytest.raises(FusionError) as error:
        prepared(tmp_path)
    for cause in ("a.txt, line 1, has the class 2", "b.txt, line 3, holds 20", "'nan'", "3 numb"):
        assert cause in str(error.value)
    assert not (tmp_path / "store.h5").exists()


@pytest.mark.parametrize("pair", [("x_Top", "x_bottom2"), ("x_jpg.rf.0a1", "x_jpg.rf.9fe")])
def test_sides_and_copies_of_a_board_stay_in_one_part(tmp_path, pair):
    yolo(tmp_path, ROBOFLOW, parts={"train": ["a", pair[0]], "valid": ["c"], "test": [pair[1]]})
    with pytest.raises(FusionError, match="both of the group x"):
        prepared(tmp_path)


def test_equal_names_in_two_parts_are_two_boards(tmp_path):
    store = prepared(yolo(tmp_path, ROBOFLOW, parts={part: ["001"] for part in PARTS}))
    assert store.split() == {"train": ("train/001",), "val": ("valid/001",), "test": ("test/001",)}


def test_validation_that_repeats_training_is_drawn_from_it(tmp_path):
    description = "train: train/images\nval: train/images\nnames: [ic, led]"
    split = prepared(yolo(tmp_path, description, parts={"train": [*"abcde"]})).split()
    assert all(split.values()) and sorted(sum(split.values(), ())) == [*"abcde"]


def test_new_boxes_update_a_store(tmp_path):
    before = prepared(yolo(tmp_path, ROBOFLOW)).fingerprint
    write(tmp_path / "train/labels/a.txt", "1 0.5 0.5 1 1")
    store = prepared(tmp_path)
    assert store.fingerprint != before
    assert store.boxes("a").rows().tolist() == [[0, 0, WIDTH, HEIGHT, 1]]


def voc_text(size=(WIDTH, HEIGHT)):
    objects = "".join(
        f"<object><name>{['ic', 'led'][label]}</name><bndbox><xmin>{x1 + 1}</xmin>"
        f"<ymin>{y1 + 1}.0</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for x1, y1, x2, y2, label in BOXES
    )
    return (
        "<annotation><filename>stale.jpg</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"
    )


def test_voc_devkit(tmp_path):
    root = tmp_path / "VOCdevkit" / "VOC2007"
    for name in "abcd":
        write(root / "JPEGImages" / f"{name}.jpg")
        write(root / "Annotations" / f"{name}.xml", voc_text((0, 0)))
    for name, text in {"trainval": "a\nb\nc", "val": "c", "test": "d", "ic_test": "a -1"}.items():
        write(root / "ImageSets/Main" / f"{name}.txt", text)
    assert_usual(prepared(tmp_path))


def test_voc_beside_its_pictures_must_fit_them(tmp_path):
    for part, names in PARTS.items():
        for name in names:
            write(tmp_path / part / f"{name}.PNG")
            write(tmp_path / part / f"{name}.xml", voc_text())
    assert_usual(prepared(tmp_path))
    write(tmp_path / "test/d.xml", voc_text((HEIGHT, WIDTH)))
    with pytest.raises(FusionError, match=r"d\.xml is for a picture of 50 x 80.*EXIF"):
        prepared(tmp_path)


def coco_text(names, *extra):
    annotations = [
        {"image_id": index, "category_id": 3 + 4 * label, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for index in range(len(names))
        for x1, y1, x2, y2, label in BOXES
    ]
    return json.dumps(
        {
            "images": [{"id": i, "file_name": f"{name}.jpg"} for i, name in enumerate(names)],
            "annotations": [*annotations, *extra],
            "categories": [
                {"id": 0, "name": "parts", "supercategory": "none"},
                {"id": 7, "name": "led", "supercategory": "parts"},
                {"id": 3, "name": "ic", "supercategory": "parts"},
            ],
        }
    )


@pytest.mark.parametrize(
    ("folder", "file"),
    [("{}", "{}/_annotations.coco.json"), ("{}2017", "annotations/instances_{}2017.json")],
)
def test_coco_layouts(tmp_path, folder, file):
    write(tmp_path / "notes.json", '{"made": "today"}')
    for part, names in PARTS.items():
        write(tmp_path / file.format(part), coco_text(names))
        for name in names:
            write(tmp_path / folder.format(part) / f"{name}.jpg")
    assert_usual(prepared(tmp_path))


def test_a_coco_crowd_is_no_object_and_a_cut_file_is_named(tmp_path):
    crowd = {"image_id": 0, "category_id": 3, "bbox": [0, 0, 9, 9], "iscrowd": 1}
    write(tmp_path / "result.json", coco_text("abc", crowd))
    for name in "abc":
        write(tmp_path / "images" / f"{name}.jpg")
    assert prepared(tmp_path / "result.json").boxes("a").labels.tolist() == [0, 1, UNLABELLED]
    write(tmp_path / "result.json", coco_text("abc")[:-40])
    with pytest.raises(FusionError, match=r"result\.json is not a whole COCO file"):
        prepared(tmp_path)


def test_boxes_on_a_photo_are_moved_to_the_frame(tmp_path):
    for name in "abc":
        write(tmp_path / f"{name}.jpg")
        write(tmp_path / f"{name}.xml", voc_text())
        cube = np.random.default_rng(ord(name)).random((HEIGHT // 2, WIDTH // 2, 8), np.float32)
        np.save(tmp_path / f"{name}.npy", cube)
    write(
        tmp_path / "dataset.yaml",
        "classes: [ic, led]\nregistered: true\nboxes: {rgb: '{id}.xml'}\n"
        "modalities: {rgb: '{id}.jpg', hsi: {path: '{id}.npy', band_axis: last}}",
    )
    store = prepared(tmp_path)
    assert store.boxes("a").corners == pytest.approx(np.array(BOXES)[:, :4] / 2)
    with pytest.raises(FusionError, match="labelled with boxes"):
        store.labels("a")


def test_masks_give_a_box_for_each_component(tiny_store):
    from scipy import ndimage

    board = tiny_store.boards[0]
    labels, expected = tiny_store.labels(board), []
    for label in range(1, len(tiny_store.classes)):
        regions, _ = ndimage.label(labels == label, np.ones((3, 3)))
        for rows, columns in ndimage.find_objects(regions):
            expected.append([columns.start, rows.start, columns.stop, rows.stop, label - 1])
    assert tiny_store.box_classes == tiny_store.classes[1:]
    assert expected and sorted(tiny_store.boxes(board).rows().tolist()) == sorted(expected)


def test_the_real_components_keep_every_box(real_data):
    from fusion.store.sources.layouts import read_dataset

    dataset = read_dataset(real_data / "pcb_components")
    assert sum(len(board.boxes.read().boxes) for board in dataset.boards) == 7196
    assert len({board.group for board in dataset.boards}) == 29
