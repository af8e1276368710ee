"""Time a study of short runs beside the same runs as separate `fusion train` commands.

    python scripts/benchmark_study.py [--steps 30] [--data STORE]

Without a store it simulates one. The study's time includes its probes and report.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import pandas

import fusion
from fusion.simulate.dataset import write_dataset

RUNS = list(product(("rgb", "hsi", "fused"), (0, 1, 2)))


def timed(*commands: list) -> float:
    start = time.perf_counter()
    for words in commands:
        command = [sys.executable, "-m", "fusion", *map(str, words)]
        subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--jobs", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        store = arguments.data or fusion.prepare(write_dataset(home / "files"), home / "s.h5").path
        shared = ["--data", store, f"train.steps={arguments.steps}", "model.pretrained=false"]
        folders = {(recipe, seed): home / f"{recipe}-{seed}" for recipe, seed in RUNS}
        separate = timed(
            *(["train", r, "--out", out, f"seed={s}", *shared] for (r, s), out in folders.items())
        )
        expected = {
            run: json.loads((folder / "metrics.json").read_text())["miou"]
            for run, folder in folders.items()
        }

        print("| | seconds | share | largest difference in mIoU |\n|---|--:|--:|--:|")
        print(f"| {len(RUNS)} × `fusion train` | {separate:.1f} | 1 | |", flush=True)
        for jobs in arguments.jobs:
            out = home / f"study-{jobs}"
            seconds = timed(["ablate", "modalities", "--out", out, "--jobs", jobs, *shared])
            table = pandas.read_csv(out / "results.csv")
            gap = max(abs(row.miou - expected[row.variant, row.seed]) for row in table.itertuples())
            figures = f"{seconds:.1f} | {seconds / separate:.2f} | {gap:.6f}"
            print(f"| `fusion ablate --jobs {jobs}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
