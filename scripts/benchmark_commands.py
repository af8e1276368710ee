"""Time every command, and its Python twin in a warm process, on simulated PCB-Vision archives.

    python scripts/benchmark_commands.py --work DIR [--sizes small many full]

`full` writes 11 GB of cubes and a store of 6.5 GB. Training is cut to 20 steps a run, so that what
surrounds it shows. `benchmark_train.py` times the steps themselves.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

import fusion
from fusion.io.console import console
from fusion.simulate.dataset import write_dataset
from fusion.simulate.pcb_vision import write_pcb_vision

BRIEFLY = ["train.steps=20", "model.pretrained=false"]
STUDY = [*BRIEFLY, "seeds=[0]"]


def write_input(size, folder):
    """The dataset, and patterns for its photos and cubes."""
    if size == "full":
        root = folder / "PCBDataset"
        if not (root / "SIMULATED.txt").exists():
            write_pcb_vision(folder, size=(425, 430))
        return root, root / "RGB/*.jpg", root / "HSI/pcb*/*.hdr"
    if not (folder / "dataset.yaml").exists():
        write_dataset(folder, {"small": 8, "many": 530}[size], size=(64, 96))
    return folder, folder / "rgb/*.jpg", folder / "hsi/*.hdr"


def jobs(source, photos, cubes, out):
    """By name: a command's words, and the same as a call."""
    photo, cube = (min(source.glob(str(p.relative_to(source)))) for p in (photos, cubes))
    store, run, study = out / "boards.h5", out / "run", out / "study"
    return {
        "inspect a cube": (["inspect", cube], lambda: fusion.inspect(cube)),
        "inspect the dataset": (["inspect", source], lambda: fusion.inspect(source)),
        "align": (
            ["align", photo, cube, "--out", out / "pair"],
            lambda: fusion.align(photo, cube, out / "pair"),
        ),
        "prepare": (
            ["prepare", source, "--out", store, "--skip-unaligned"],
            lambda: fusion.prepare(source, store, skip_unaligned=True),
        ),
        "inspect the store": (["inspect", store], lambda: fusion.inspect(store)),
        "train fused": (
            ["train", "fused", "--data", store, "--out", run, *BRIEFLY],
            lambda: fusion.train("fused", store, run, BRIEFLY),
        ),
        "evaluate": (["evaluate", run], lambda: fusion.evaluate(run)),
        "probe on val": (
            ["probe", run, "--split", "val"],
            lambda: fusion.probe(run, split="val"),
        ),
        "predict every board": (
            ["predict", run, f"rgb={photos}", f"hsi={cubes}", "--out", out / "results"],
            lambda: fusion.predict(run, {"rgb": photos, "hsi": cubes}, out / "results"),
        ),
        "export": (
            ["export", run, "--out", out / "model.onnx"],
            lambda: fusion.export(run, out / "model.onnx"),
        ),
        "ablate modalities, a seed": (
            ["ablate", "modalities", "--data", store, "--out", study, *STUDY],
            lambda: fusion.ablate("modalities", store, study, STUDY),
        ),
        "report": (["report", study], lambda: fusion.report(study)),
        "features, 15 px": (
            ["features", store, "--out", out / "features", "--size", 15, "--windows", 3000],
            lambda: fusion.features(store, out / "features", sizes=[15], windows=3000),
        ),
        "list": (["list"], fusion.list),
    }


def timed_command(words):
    """Seconds, and the peak of allocated memory in GB."""
    # As after any installation, Python's compiled modules are kept from one command to the next.
    settings = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-m", "fusion", *map(str, words)]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=settings) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.01)
    assert process.returncode == 0, words
    return time.perf_counter() - start, peak / 1e9


def timed_call(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--sizes", nargs="*", default=["small", "many", "full"])
    parser.add_argument("--only", choices=["command", "python"])
    arguments = parser.parse_args()
    console.quiet = True

    print("| input | work | command, s | peak GB | Python, s |\n" + "|---" * 5 + "|")
    for size in arguments.sizes:
        out = arguments.work / size / "out"
        listed = jobs(*write_input(size, arguments.work / size), out)
        rows = {name: [" | ", ""] for name in listed}
        if arguments.only != "python":
            shutil.rmtree(out, ignore_errors=True)
            for name, (words, _) in listed.items():
                rows[name][0] = "{:.1f} | {:.2f}".format(*timed_command(words))
        if arguments.only != "command":
            shutil.rmtree(out, ignore_errors=True)
            for name, (_, call) in listed.items():
                rows[name][1] = f"{timed_call(call):.2f}"
        for name, cells in rows.items():
            print(f"| {size} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
