import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from skimage.measure import points_in_poly

from fusion.io.drawings import read_drawings
from fusion.io.labels import Coding, read_labels
from registry import FusionError

ROWS, COLUMNS = 30, 40
CODING = Coding({}, {}, {"ic": 0, "led": 1})
CENTRES = np.indices((ROWS, COLUMNS))[::-1].reshape(2, -1).T + 0.5
BRUSH = np.random.default_rng(0).random((6, 9)) < 0.6


def blank():
    return np.full((ROWS, COLUMNS), 255, np.uint8)


def sheet_of(path, text):
    path.write_text(text)
    return read_drawings(path).sheets[0]


def labelme(folder, *shapes):
    shapes = [{"label": a, "shape_type": b, "points": c, **dict(d)} for a, b, c, *d in shapes]
    content = {"shapes": shapes, "imageHeight": ROWS, "imageWidth": COLUMNS, "imageData": None}
    return sheet_of(folder / "a.json", json.dumps(content))


def cvat(folder, shapes):
    image = f'<image id="0" name="a.jpg" width="{COLUMNS}" height="{ROWS}">{shapes}</image>'
    return sheet_of(folder / "a.xml", f"<annotations>{image}</annotations>")


def coco(folder, *objects):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": COLUMNS, "height": ROWS}],
        "categories": [{"id": 1, "name": "ic"}, {"id": 2, "name": "led"}],
        "annotations": [{"image_id": "1", "category_id": 2, **one} for one in objects],
    }
    return sheet_of(folder / "coco.json", json.dumps(content))


def test_a_polygon_holds_the_pixels_whose_centres_it_holds_in_every_tool(tmp_path):
    random = np.random.default_rng(0)
    for _ in range(15):
        points = random.uniform(-5, 45, (random.integers(3, 9), 2)).round(3)
        points[0] = 20.1, 15.2
        expected = np.where(points_in_poly(CENTRES, points), 1, 255).reshape(ROWS, COLUMNS)
        text = ";".join(f"{x},{y}" for x, y in points)
        for sheet in (
            labelme(tmp_path, ("led", "polygon", points.tolist())),
            cvat(tmp_path, f'<polygon label="led" points="{text}"/>'),
            coco(tmp_path, {"segmentation": [points.ravel().tolist()]}),
        ):
            np.testing.assert_array_equal(read_labels(sheet, CODING), expected)


def test_a_brush_mask_keeps_its_pixels_in_every_tool(tmp_path):
    expected = blank()
    expected[20:26, 5:14][BRUSH] = 1
    png = io.BytesIO()
    Image.fromarray(BRUSH.view(np.uint8)).save(png, "PNG")
    changes = np.flatnonzero(np.diff(BRUSH.ravel(), prepend=False))
    runs = ", ".join(map(str, np.diff([0, *changes, BRUSH.size])))
    packed = coco_masks.encode(np.asfortranarray(expected == 1))
    down = np.flatnonzero(np.diff(expected.T.ravel() == 1, prepend=False))
    counts = np.diff([0, *down, expected.size]).tolist()

    brush = ("mask", base64.b64encode(png.getvalue()).decode())
    for sheet in (
        labelme(tmp_path, ("led", "mask", [[5, 20], [13, 25]], brush)),
        cvat(tmp_path, f'<mask label="led" rle="{runs}" left="5" top="20" width="9" height="6"/>'),
        coco(tmp_path, {"segmentation": packed | {"counts": packed["counts"].decode()}}),
        coco(tmp_path, {"segmentation": packed | {"counts": counts}, "iscrowd": 1}),
    ):
        np.testing.assert_array_equal(read_labels(sheet, CODING), expected)
        assert sheet.boxes(CODING.names).corners.tolist() == [[5, 20, 14, 26]]


def test_clicks_lines_rectangles_and_circles(tmp_path):
    expected = blank()
    expected[3, 2] = expected[9, 4:12] = 0
    expected[20:24, 1:6] = 1
    expected[np.hypot(*(CENTRES - (30, 15)).T).reshape(ROWS, COLUMNS) < 5] = 1
    for sheet in (
        labelme(
            tmp_path,
            ("IC ", "point", [[2.9, 3.1]]),
            ("ic", "linestrip", [[4.5, 9.5], [8, 9.2], [11.5, 9.5]]),
            ("led", "rectangle", [[6, 24], [1, 20]]),
            ("led", "circle", [[30, 15], [33, 19]]),
        ),
        cvat(
            tmp_path,
            '<points label="ic" points="2.9,3.1"/><polyline label="ic" points="4.5,9.5;11.5,9.5"/>'
            '<box label="led" xtl="1.5" ytl="19.5" xbr="5.5" ybr="24.5" rotation="90"/>'
            '<ellipse label="led" cx="30" cy="15" rx="5" ry="5"/><tag label="dusty"/>',
        ),
    ):
        np.testing.assert_array_equal(read_labels(sheet, CODING), expected)


def test_a_click_on_the_last_edge_labels_the_last_pixel(tmp_path):
    assert read_labels(cvat(tmp_path, '<points label="ic" points="40,30"/>'), CODING)[-1, -1] == 0


def test_a_box_turns_clockwise(tmp_path):
    sheet = cvat(tmp_path, '<box label="ic" xtl="5" ytl="14" xbr="35" ybr="16" rotation="45"/>')
    labels = read_labels(sheet, CODING)
    assert (labels[22, 27], labels[7, 27]) == (0, 255)


def test_later_shapes_lie_on_top_but_none_vanishes(tmp_path):
    labels = read_labels(
        labelme(
            tmp_path,
            ("led", "rectangle", [[2, 2], [4, 4]]),
            ("led", "rectangle", [[8, 2], [14, 4]]),
            ("ic", "rectangle", [[0, 0], [10, 10]]),
            ("led", "polygon", [[20.1, 20.1], [20.4, 20.1], [20.4, 20.4]]),
            ("__ignore__", "rectangle", [[0, 8], [10, 10]]),
        ),
        CODING,
    )
    assert labels[[3, 3, 3, 20, 9], [3, 9, 12, 20, 3]].tolist() == [1, 0, 1, 1, 255]

    boxes = '<box label="ic" xtl="0" ytl="0" xbr="9" ybr="9" z_order="1"/>'
    boxes += '<box label="led" xtl="5" ytl="5" xbr="12" ybr="12" z_order="0"/>'
    assert read_labels(cvat(tmp_path, boxes), CODING)[6, 6] == 0
    small_first = coco(tmp_path, {"bbox": [5, 5, 7, 7]}, {"bbox": [0, 0, 9, 9], "category_id": 1})
    assert read_labels(small_first, CODING)[6, 6] == 1


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ('<points label="lde" points="1,2"/>', "No class named 'lde'.*Did you mean 'led'"),
        ('<points label="ic" points="100,2"/>', "outside its picture"),
        ('<polygon label="ic" points="1,2;3"/>', "half a point"),
        ('<box label="ic" xtl="1,5"/>', "xtl is '1,5'"),
        ('<cuboid label="ic"/>', "cuboid"),
        ('<mask label="ic" rle="1, 2" left="0" top="0" width="2" height="2"/>', "does not fit"),
    ],
)
def test_a_shape_that_cannot_be_used_is_named(tmp_path, shape, cause):
    with pytest.raises(FusionError, match=cause):
        read_labels(cvat(tmp_path, shape), CODING)
