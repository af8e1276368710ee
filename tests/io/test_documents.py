import pytest
from pydantic import BaseModel

from fusion.io.documents import MAX_BYTES, parse_yaml, read_yaml, validated
from registry import FusionError


class Train(BaseModel, extra="forbid"):
    steps: int


class Recipe(BaseModel, extra="forbid"):
    seed: int = 0
    stages: dict[str, Train | None] = {}


def test_numbers_are_read_as_meant():
    values = parse_yaml("[1e-3, 010, 1_000, -.5, yes, null, 2020-01-01, 1:30, '2']", "x")
    assert values == [0.001, 10, 1000, -0.5, True, None, "2020-01-01", "1:30", "2"]


def test_ids_stay_as_typed():
    assert parse_yaml("007: [1.10, no, 1e3]", "x", as_typed=True) == {"007": ["1.10", "no", "1e3"]}


def test_a_merged_key_may_be_replaced():
    assert parse_yaml("a: &a {x: x, y: 1}\nb: {<<: *a, y: 2}", "x")["b"] == {"x": "x", "y": 2}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows(tmp_path, encoding):
    (tmp_path / "x.yaml").write_bytes("a: é\r\nb: 1\r\n".encode(encoding))
    assert read_yaml(tmp_path / "x.yaml") == {"a": "é", "b": 1}


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a: [1]\nb: {c: 1}\na: 2", "line 3: 'a' is given twice"),
        (b"a:\n\tb: 1", "line 2.*tabs"),
        ("a: 1\nb:\xa02\nc: 3".encode(), r"line 2 \('b:\\xa02'\)"),
        (b"a: {id}.png", "quotes"),
        (b"a: \0\1", "UTF-8"),
        (b"", "key: value"),
        (b"a: " + b"[" * 40 + b"]" * 40, "nested more than 32"),
        (b"b: " + b"[" * 100_000, "nest"),
        (LAUGHS.encode(), "expands"),
        (b"a: &a [*a]", "expands"),
        (b"a: !!python/name:os.getcwd", "line 1"),
        (b"a: !!bool maybe", "cannot be read"),
        (b"#" * (MAX_BYTES + 1), "limit"),
    ],
    ids=lambda value: str(value[:12]),
)
def test_a_bad_file_names_its_cause(tmp_path, content, message):
    (tmp_path / "x.yaml").write_bytes(content)
    with pytest.raises(FusionError, match=message):
        read_yaml(tmp_path / "x.yaml")


def test_every_wrong_key_is_named():
    with pytest.raises(FusionError) as error:
        validated(Recipe, {"seed": "x", "stages": {"first": {"step": 1}}}, "recipe.yaml")
    for part in ("recipe.yaml", "seed: ", "stages.first.steps is missing", "Did you mean 'steps'"):
        assert part in str(error.value)
