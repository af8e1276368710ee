"""Oversized input is refused at its stated limit, in a process with little memory."""

import resource
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pytest
from PIL import Image

import fusion
from fusion.simulate.pcb_vision import write_pcb_vision
from registry import FusionError

MEMORY = 600 * 10**6
HEADER = "ENVI\nsamples = {0}\nlines = {0}\nbands = {1}\ndata type = 4\ninterleave = bil\n"


def envi(folder, text):
    (folder / "x.raw").write_bytes(bytes(64))
    (folder / "x.hdr").write_text(text)
    return folder / "x.hdr"


def hollow(path):
    """8 GB that take no room on the disk."""
    with path.open("ab") as file:
        file.truncate(8 * 10**9)
    return path


def png(folder, side):
    Image.new("L", (1, 1)).save(folder / "x.png")
    content = bytearray((folder / "x.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (folder / "x.png").write_bytes(content)
    return folder / "x.png"


def hdf5(folder):
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("cube", (10**6, 10**6, 50), "f4", compression="gzip")
    return folder / "x.h5"


def written(path, text):
    path.write_text(text)
    return path


def aliases(folder):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 10)}]" for n in range(12)]
    return written(folder / "dataset.yaml", "\n".join(lines))


def boxes(folder, name, text=""):
    Image.new("RGB", (8, 8)).save(folder / "a.png")
    written(folder / "classes.txt" if name == "a.txt" else folder / "notes", "part")
    return written(folder / name, text)


def entities(folder):
    levels = [f'<!ENTITY a{n} "{f"&a{n - 1};" * 10 if n else "x"}">' for n in range(12)]
    return boxes(folder, "a.xml", f"<!DOCTYPE a [{''.join(levels)}]><annotation>&a11;</annotation>")


def archive(folder, padded=None, entries=0):
    """A replica of PCB-Vision, in which one file may unpack to far more than the memory."""
    root = write_pcb_vision(folder, [1], bands=12)
    with zipfile.ZipFile(folder / "x.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for file in filter(lambda path: path.is_file(), root.rglob("*")):
            with zipped.open(str(file.relative_to(folder)), "w") as entry:
                entry.write(file.read_bytes())
                for _ in range(MEMORY // 10**7 * (file.name == padded)):
                    entry.write(bytes(10**7))
        # Only the list at the end of an archive is read, and it may name one entry many times.
        zipped.filelist += zipped.filelist[:1] * entries
    return folder / "x.zip"


CASES = {
    "long header": (lambda f: hollow(envi(f, HEADER.format(2, 4))), "the limit for a header"),
    "many bands": (lambda f: envi(f, HEADER.format(2, 10**9)), "limit of 10,000"),
    "claimed size": (lambda f: envi(f, HEADER.format(10**15, 4)), "cut short"),
    "picture": (lambda f: png(f, 14_000), "the limit for a picture"),
    "vast picture": (lambda f: png(f, 2**30), "the limit for a picture"),
    "compressed cube": (hdf5, "limit of 64.0 GB"),
    "long yaml": (lambda f: hollow(f / "dataset.yaml"), "4.0 MB, the limit for text"),
    "deep yaml": (
        lambda f: written(f / "dataset.yaml", "a: " + "[" * 10**6),
        "nest",
    ),
    "yaml aliases": (aliases, "1,000,000 values"),
    "long labels": (lambda f: hollow(boxes(f, "a.txt")).parent, "the limit for text"),
    "xml entities": (lambda f: entities(f).parent, "amplification"),
    "long coco": (lambda f: hollow(f / "a.json"), "1.0 GB, the limit for text"),
    "deep coco": (lambda f: written(f / "a.json", '{"images": ' + "[" * 10**6), "recursion depth"),
    "long run": (lambda f: hollow(f / "run.json").parent, "the limit"),
    "deep run": (lambda f: written(f / "run.json", "[" * 10**6).parent, "recursion limit"),
    "zipped header": (lambda f: archive(f, "pcb1.hdr"), "the limit for a header"),
    "zipped cube": (lambda f: archive(f, "pcb1"), "does not belong to this file"),
    "many entries": (lambda f: archive(f, entries=2_000_000), "500,000 entries"),
}


@pytest.mark.parametrize("case", CASES)
def test_oversized_input_is_refused_with_little_memory(case, tmp_path):
    make, cause = CASES[case]
    done = subprocess.run(
        [sys.executable, "-m", "fusion", "inspect", make(tmp_path)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert cause in done.stderr


def test_a_zip_entry_writes_nothing_outside_its_folder(tmp_path, monkeypatch):
    work = tmp_path / "a/b"
    work.mkdir(parents=True)
    monkeypatch.chdir(work)
    with zipfile.ZipFile(archive(work), "a") as zipped:
        for name in ("../out", "PCBDataset/../../../out", "PCBDataset/RGB/../../../out"):
            zipped.writestr(name, "text")
        zipped.writestr(zipfile.ZipInfo(f"{tmp_path}/out"), "text")

    assert fusion.prepare("x.zip", "x.h5").boards == ("1",)
    assert not list(tmp_path.rglob("out"))


def test_a_matrix_that_no_camera_has_is_refused_before_any_warp():
    from fusion.alignment.manual import from_matrix

    for diagonal in ([1e-4, 1e-4, 1], [1, 0.002, 1], [900, 900, 1]):
        with pytest.raises(FusionError, match="Check its numbers"):
            from_matrix(np.diag(diagonal))
