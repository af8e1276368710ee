"""A parser given a spoilt file refuses it with a message, or returns something that makes sense."""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion.io.annotations import Annotation, read_corners, read_yolo
from fusion.io.documents import read_yaml
from fusion.io.drawings import read_drawings
from fusion.io.labels import Coding, read_labels
from fusion.io.raster import open_raster
from fusion.store.pairing import read_alignment
from fusion.tasks.detect.placement import read_parts
from registry import UNLABELLED, FusionError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SHAPE = (40, 50)
WORDS = [
    *(b"", b"0", b"-1", b"1e400", b"1e308", b"-1e308", b"nan", b"inf", b"0.5", b"255", b"9" * 5000),
    *(b"{", b"}", b"[", b"]", b"<", b">", b'"', b"'", b"=", b",", b";", b":", b"&a", b"*a", b"!!"),
    *(b"\n", b"\r", b"\t", b"\0", b"\xff", b"\xef\xbb\xbf", "²٣".encode(), b"null", b"1_0", b"?"),
]


@st.composite
def spoilt(draw, text):
    """The text with a few of its words or marks replaced, and perhaps cut short."""
    pieces = re.findall(rb"[\w.]+|.", text.encode(), re.S)
    for _ in range(draw(st.integers(1, 4))):
        other = st.sampled_from(WORDS) | st.sampled_from(pieces) | st.binary(max_size=3)
        pieces[draw(st.integers(0, len(pieces) - 1))] = draw(other)
    return b"".join(pieces[: draw(st.just(None) | st.just(None) | st.integers(0, len(pieces)))])


def check_boxes(annotation):
    boxes = annotation.on(SHAPE)
    assert np.isfinite(boxes.corners).all() and (boxes.areas > 0).all()
    assert (boxes.corners >= 0).all() and (boxes.corners[:, 2:] <= SHAPE[::-1]).all()
    assert set(boxes.labels) <= {0, 1, UNLABELLED}


def envi(path):
    path.with_suffix(".raw").write_bytes(np.arange(24, dtype="<u2").tobytes())
    raster = open_raster(path)
    assert raster.raw.values.nbytes <= 48 and not np.isinf(raster.read()).any()
    assert raster.wavelengths is None or np.isfinite(raster.wavelengths).all()


def drawings(path):
    names = {"ic": 0, "led": 1}
    for sheet in read_drawings(path).sheets:
        check_boxes(Annotation.of(sheet, names))
        assert set(np.unique(read_labels(sheet, Coding({}, {}, names)))) <= {0, 1, UNLABELLED}


def parts(path):
    for part in read_parts(path, ["ic", "led"], SHAPE):
        assert 0 <= part.x <= SHAPE[1] and 0 <= part.y <= SHAPE[0] and part.label in (0, 1)


def alignment(path):
    assert np.isfinite(np.linalg.inv(read_alignment(path).homography)).all()


COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 50, "height": 40}],
    "annotations": [
        {"image_id": 1, "category_id": 2, "bbox": [3, 4, 10, 12], "iscrowd": 0},
        {"image_id": 1, "category_id": 1, "segmentation": [[1, 2, 9, 2, 5, 8]]},
        {"image_id": 1, "category_id": 1, "segmentation": {"size": [2, 3], "counts": "123"}},
    ],
    "categories": [{"id": 1, "name": "ic"}, {"id": 2, "name": "led"}],
}
PARSERS = {
    "cube.hdr": (
        "ENVI\nsamples = 2\nlines = 3\nbands = 4\nheader offset = 0\ndata type = 12\ntint = 4.5\n"
        "interleave = bil\nbyte order = 0\nreflectance scale factor = 10\ndata ignore value = 3\n"
        "wavelength units = Wavenumber\nwavelength = {400, 500,\n600, 700}\nbbl = {1, 1, 0, 1}\n",
        envi,
    ),
    "yolo.txt": (
        "0 0.5 0.5 0.2 0.1\n1 0.1 0.1 0.4 0.1 0.3 0.6\n",
        lambda path: check_boxes(read_yolo(path, 2)),
    ),
    "deeppcb.txt": ("3 4 20 30 1\n5,5,9,9,2\n", lambda path: check_boxes(read_corners(path, 2))),
    "voc.xml": (
        "<annotation><size><width>50</width><height>40</height></size><object><name>ic</name>"
        "<bndbox><xmin>3</xmin><ymin>4</ymin><xmax>20</xmax><ymax>30</ymax></bndbox></object>"
        "</annotation>",
        drawings,
    ),
    "coco.json": (json.dumps(COCO), drawings),
    "labelme.json": (
        '{"imageHeight": 40, "imageWidth": 50, "shapes": [{"label": "ic", "points": [[1, 2], '
        '[9, 2], [5, 8]]}, {"label": "led", "shape_type": "circle", "points": [[9, 9], [9, 5]]}]}',
        drawings,
    ),
    "cvat.xml": (
        '<annotations><image name="a" width="50" height="40"><polygon label="ic" z_order="1" '
        'points="1,2;9,2;5,8"/><mask label="led" rle="1, 3" left="4" top="4" width="2" height="2"/>'
        '<box label="ic" xtl="9" ytl="9" xbr="20" ybr="12" rotation="5"/></image></annotations>',
        drawings,
    ),
    "parts.csv": ('designator,x,y,class\nU1,10,20.5,ic\n"D 2",3,4,led\n', parts),
    "alignment.json": ('{"homography": [[0.3, 0, 5], [0, 0.3, 2], [0, 0, 1]]}', alignment),
    "any.yaml": ("a: &a [1, 2.5, yes]\nb: {<<: {c: *a}, d: 'e'}\nf:\n  - g\n", read_yaml),
}


@pytest.mark.parametrize("name", PARSERS)
def test_a_spoilt_file_is_refused_or_makes_sense(name, tmp_path):
    (text, check), path = PARSERS[name], tmp_path / name
    path.write_text(text)
    check(path)

    @settings(max_examples=400, derandomize=True, deadline=None, database=None)
    @given(spoilt(text))
    def attempt(content):
        path.write_bytes(content)
        with suppress(FusionError):
            check(path)

    attempt()
