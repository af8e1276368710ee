"""Time `prepare` beside spectral + h5py on simulated cubes, and measure its allocated memory.

    python scripts/benchmark_prepare.py --lines 1100 11000 --pairs 1100 3400

Every cube is float32 BIL of 1024 samples and 224 bands, so 1,100 lines are 1 GB. A pair is a square
simulated cube of that side with an unregistered photo of up to 24 megapixels, for `prepare` alone.
`--small 530` times that many registered pairs of 64 x 64 pixels and 32 bands.
Each program runs in a fresh process. The memory figures need Linux.
"""

import argparse
import multiprocessing
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import spectral
from PIL import Image

from fusion.io.envi import write_envi
from fusion.simulate.dataset import write_dataset
from fusion.store.building.prepare import prepare

SAMPLES, BANDS = 1024, 224


def write_cube_dataset(folder: Path, lines: int) -> None:
    line = np.random.default_rng(0).random((BANDS, SAMPLES), np.float32).T
    cube = np.broadcast_to(line, (lines, SAMPLES, BANDS))
    write_envi(folder / "board.hdr", cube, np.linspace(400, 1000, BANDS))
    Image.new("L", (SAMPLES, lines)).save(folder / "board.png")
    (folder / "dataset.yaml").write_text(
        "classes: [others, ic]\nmodalities:\n  hsi: '{id}.hdr'\nlabels: '{id}.png'\n"
    )


def ours(folder: Path, out: Path) -> None:
    prepare(folder, out)


def peer(folder: Path, out: Path, dtype: str) -> None:
    cube = spectral.envi.open(str(folder / "board.hdr")).load()
    with h5py.File(out, "w") as file:
        # NumPy's cast is much faster than the one inside HDF5.
        file["cube"] = np.ascontiguousarray(cube, dtype)


def streaming_peer(folder: Path, out: Path, dtype: str) -> None:
    cube = spectral.envi.open(str(folder / "board.hdr")).open_memmap()
    with h5py.File(out, "w") as file:
        dataset = file.create_dataset("cube", cube.shape, dtype)
        for start in range(0, len(cube), 8):
            dataset[start : start + 8] = np.ascontiguousarray(cube[start : start + 8], dtype)


def run(seconds, program: Callable, *arguments: object) -> None:
    start = time.perf_counter()
    program(*arguments)
    seconds.value = time.perf_counter() - start


def measure(program: Callable, folder: Path, *options: str) -> tuple[float, int]:
    """Seconds without imports, and the peak of anonymous resident memory in bytes."""
    context = multiprocessing.get_context("spawn")
    seconds, peak = context.Value("d"), 0
    (folder / "out").mkdir()
    arguments = (seconds, program, folder, folder / "out/store.h5", *options)
    process = context.Process(target=run, args=arguments)
    process.start()
    while process.is_alive():
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon"):
                peak = max(peak, int(line.split()[1]) * 1024)
        time.sleep(0.01)
    shutil.rmtree(folder / "out")
    if process.exitcode:
        raise SystemExit(f"{program.__name__} failed.")
    return seconds.value, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lines", type=int, nargs="*", default=[1100])
    parser.add_argument("--pairs", type=int, nargs="*", default=[])
    parser.add_argument("--small", type=int, nargs="*", default=[], help="numbers of samples")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--load-up-to", type=float, default=4, help="GB that spectral may load")
    options = parser.parse_args()

    print("| cube | program | seconds | times prepare's | allocated MB |\n|---|---|---|---|---|")
    for lines in options.lines:
        size = lines * SAMPLES * BANDS * 4 / 1e9
        programs: dict[str, tuple] = {"prepare": (ours,)}
        for dtype in ("float16", "float32"):
            if size <= options.load_up_to:
                programs[f"spectral load, h5py {dtype}"] = (peer, dtype)
            programs[f"spectral map in strips, h5py {dtype}"] = (streaming_peer, dtype)

        results: dict[str, list] = {name: [] for name in programs}
        with tempfile.TemporaryDirectory() as folder:
            write_cube_dataset(Path(folder), lines)
            os.sync()
            for _ in range(options.repeats):
                for name, (program, *rest) in programs.items():
                    results[name].append(measure(program, Path(folder), *rest))

        times = {name: statistics.median(t for t, _ in runs) for name, runs in results.items()}
        for name, runs in results.items():
            ratio, peak = times[name] / times["prepare"], max(peak for _, peak in runs) / 1e6
            print(f"| {size:.1f} GB | {name} | {times[name]:.2f} | {ratio:.1f} | {peak:.0f} |")

    for side in options.pairs:
        with tempfile.TemporaryDirectory() as folder:
            photo = min(3 * side, 4900)
            write_dataset(folder, boards=1, size=(side, side), photo_size=(photo, photo))
            runs = [measure(ours, Path(folder)) for _ in range(options.repeats)]
        seconds, peak = statistics.median(t for t, _ in runs), max(peak for _, peak in runs) / 1e6
        size = side * side * BANDS * 4 / 1e9
        print(f"| {size:.1f} GB and a photo | prepare | {seconds:.2f} | | {peak:.0f} |")

    for count in options.small:
        with tempfile.TemporaryDirectory() as folder:
            write_dataset(folder, boards=count, size=(64, 64), bands=32, registered=True)
            runs = [measure(ours, Path(folder)) for _ in range(options.repeats)]
        seconds, peak = statistics.median(t for t, _ in runs), max(peak for _, peak in runs) / 1e6
        print(f"| {count} small pairs | prepare | {seconds:.2f} | | {peak:.0f} |")


if __name__ == "__main__":
    main()
