import numpy as np
import pytest

from fusion.io.boxes import Boxes
from fusion.tasks.detect.placement import Part, check_placement, read_parts
from registry import FusionError

CLASSES = ("Resistor", "IC")


def parts_of(tmp_path, text):
    (tmp_path / "parts.csv").write_bytes(text.encode())
    return read_parts(tmp_path / "parts.csv", CLASSES, (100, 200))


@pytest.mark.parametrize(
    "text",
    [
        "designator,x,y,class\nR1,150.5,20,Resistor\n",
        "\ufeffClass;Ref;Mid Y;Mid X;Value\r\nresistor; R1 ;20;150,5;10k\r\n;;;;\r\n",
        'Board 7\n\nDesignator\tPosX\tPosY\tType\n\n"R1"\t150.5\t20\tRESISTOR',
        'sep=,\rRef,Note,X (px),Y (px),Class\rR1,"10k;\r1%",150.5,20,Resistor\r',
    ],
)
def test_a_list_reads_alike_however_it_was_saved(tmp_path, text):
    assert parts_of(tmp_path, text) == [Part("R1", 150.5, 20, 0)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('designator,x,y,class,note\nR1,1,2,IC,"5 V\nR2,3,4,IC', "line 2, opens a quotation"),
        ("designator,x,y", "no header that names"),
        ("designator;x;y;class\nR1;1.050;2;IC", "thousands or for decimals"),
        ("designator,x,y,class\nR1,1,2,Resister", "line 2.*Did you mean 'Resistor'"),
        ("designator,x,y,class\nR1,1mm,2,IC", "'1mm' where a number belongs"),
        ("designator,x,y,class\nR1,1", "where a number belongs"),
        ("designator,x,y,class\nR1,20,150,IC", "outside the picture of 200 x 100"),
        ("designator,x,y,class\nR1,1,2,IC\nR1,3,4,IC", "'R1' 2 times"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(FusionError, match=cause):
        parts_of(tmp_path, text)


def test_a_box_answers_for_one_part_only():
    rows = [[0, 0, 10, 10, 0], [50, 0, 60, 10, 1], [70, 0, 170, 100, 1], [0, 50, 10, 60, 0]]
    boxes = Boxes(np.array(rows, float)[:, :4], np.array(rows)[:, 4], np.ones(4))
    parts = [
        Part("beside its neighbour", 11, 5, 0),
        Part("right", 5, 5, 0),
        Part("other class", 55, 5, 0),
        Part("within a large box", 120, 50, 0),
        Part("large", 125, 55, 1),
    ]
    statuses = [finding.status for finding in check_placement(parts, boxes, CLASSES)]
    assert statuses == ["missing", "present", "wrong", "missing", "present", "unexpected"]


@pytest.mark.parametrize("x", ["1\xa0200,5", "1.200,5", "1,200.5", "1'200.5"])
def test_thousands_marks_that_leave_no_doubt_are_read(tmp_path, x):
    (tmp_path / "parts.csv").write_bytes(f"ref;x;y;class;value\nR1;{x};2;IC;4 µF".encode("cp1252"))
    assert read_parts(tmp_path / "parts.csv", CLASSES, (9, 2000)) == [Part("R1", 1200.5, 2, 1)]
