import numpy as np
import pytest

from fusion.inference.batches import find_samples
from fusion.io.envi import write_envi
from registry import FusionError


@pytest.fixture
def find(tiny_store, tmp_path):
    def boards(names, **inputs):
        for path in (tmp_path / name for name in names.split()):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_envi(path, np.ones((2, 2, 5), "f4")) if path.suffix == ".hdr" else path.touch()
        given = {key: tmp_path / path for key, path in inputs.items()}
        return find_samples(given, tiny_store.preparation)

    return boards


@pytest.mark.parametrize(
    ("names", "rgb", "hsi", "expected"),
    [
        ("a.jpg b.JPG a.hdr b.hdr .c.jpg WHITEREF_a.hdr", ".", ".", {"a": "a.jpg", "b": "b.JPG"}),
        ("p/a.jpg p/b.jpg c/a.hdr c/b.hdr", "p/*", "c/*", {"a": "a.jpg", "b": "b.jpg"}),
        ("p/1.jpg p/2.jpg c/n1/n1.hdr c/n2/n2.hdr", "p", "c", {"n1": "1.jpg", "n2": "2.jpg"}),
        ("a_rgb.png a_hsi.hdr", "*.png", "*.hdr", {"a_hsi": "a_rgb.png"}),
        ("x/p.jpg y/p.jpg x/c.hdr y/c.hdr", "*/p.jpg", "*/c.hdr", {"x": "p.jpg", "y": "p.jpg"}),
    ],
)
def test_files_are_paired_by_name_folder_or_number(find, names, rgb, hsi, expected):
    boards = find(names, rgb=rgb, hsi=hsi).samples
    assert {name: files["rgb"][0].name for name, files in boards.items()} == expected


def test_a_capture_folder_is_one_board(find):
    assert find("s/capture/s.hdr s/capture/DARKREF_s.hdr s/s.png", hsi="s").is_single
    assert find("t/t.hdr t/WHITEREF_t.hdr t/t.png", hsi="t").is_single


@pytest.mark.parametrize(
    ("rgb", "cause"), [("a.jpg", "is one file"), ("*.bmp", "names no file"), ("z*", "pair up")]
)
def test_inputs_that_cannot_be_paired_are_refused(find, rgb, cause):
    with pytest.raises(FusionError, match=cause):
        find("a.jpg z.jpg a.hdr b.hdr", rgb=rgb, hsi="*.hdr")


@pytest.mark.parametrize("form", [list, ",".join])
def test_the_files_of_a_stack_are_paired_in_order(tiny_store, tmp_path, form):
    for name in ("S1_before_a", "S1_before_b", "S2_after_a", "S2_after_c"):
        (tmp_path / f"{name}.png").touch()
    photo = tiny_store.preparation.modalities["rgb"].model_copy(update={"file_bands": (3, 3)})
    stacked = tiny_store.preparation.model_copy(update={"modalities": {"rgb": photo}})
    given = form([f"{tmp_path}/*before*", f"{tmp_path}/*after*"])
    samples = find_samples({"rgb": given}, stacked).samples.values()
    assert [[path and path.stem[3:] for path in files["rgb"]] for files in samples] == [
        ["before_a", "after_a"],
        ["before_b", None],
        [None, "after_c"],
    ]
