import random

import pytest

from fusion.io.documents import read_xml
from fusion.io.text import decode
from registry import FusionError

WESTERN = ["résistance", "größe", "µF", "±1%", "°C", "señal", "“x”", "€", "½", "C1", "10,5", "\xa0"]
OTHERS = ["電容", "конденсатор", "Ω", "ł", "e\u0301", "# coding: latin-1", "~{ab~}", "+AGE-"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_texts_come_back_as_they_were_saved(encoding):
    draw = random.Random(0)
    words = WESTERN if encoding == "cp1252" else WESTERN + OTHERS
    for _ in range(300):
        text = draw.choice("\n;, ").join(draw.choices(words, k=draw.randint(0, 4)))
        assert decode(text.encode(encoding), "x") == text


@pytest.mark.parametrize("content", [bytes(range(256)), "a,b\n".encode("utf-16-be")])
def test_what_is_not_text_is_refused(content):
    with pytest.raises(FusionError, match=r"x\.csv is not plain text"):
        decode(content, "x.csv")


@pytest.mark.parametrize("encoding", ["GB2312", "Shift_JIS", "UTF-16", "Big5"])
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?><name>二<!-- a note -->三</name>'
    (tmp_path / "x.xml").write_bytes(text.encode(encoding))
    assert read_xml(tmp_path / "x.xml").text == "二三"
