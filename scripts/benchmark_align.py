"""Measure the aligner beside SIFT + MAGSAC, ECC and kornia's ImageRegistrator.

python scripts/benchmark_align.py pairs PCB_COMPONENTS      accuracy on simulated pairs
python scripts/benchmark_align.py rigs PCB_COMPONENTS       the same with a lens and an uneven belt
python scripts/benchmark_align.py sensors PAIRS             real pairs from unlike sensors
python scripts/benchmark_align.py different PCB_COMPONENTS  refusal of different boards
python scripts/benchmark_align.py real PCB_VISION_FIGURES   the two real pairs
python scripts/benchmark_align.py speed                     time at PCB-Vision's sizes
"""

import json
import tempfile
import time
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import typer
from alignment_pairs import KINDS, board_name, distorted, make_pair, source_photos
from alignment_peers import ecc, image_registrator, sift_magsac

from fusion.alignment.aligner import find_alignment
from fusion.alignment.geometry import corners, distance, project, resizing, translation
from fusion.alignment.picture import display
from fusion.alignment.transform import Transform
from fusion.alignment.warp import Warp
from fusion.io.raster import Raster, open_raster
from fusion.simulate.dataset import write_dataset

app = typer.Typer(help=__doc__, add_completion=False)


class Part(StrEnum):
    development = "development"
    report = "report"


def ours(photo: Raster, cube: Raster, guess: np.ndarray | None = None) -> tuple[Transform, bool]:
    alignment = find_alignment(photo, cube, guess)
    return alignment.transform, alignment.ok


def peer(method: Callable, photo: Raster, cube: Raster) -> tuple[Transform, bool]:
    homography, ok = method(photo, cube)
    return Transform.of(homography), ok


PEERS = {"sift": sift_magsac, "ecc": ecc, "kornia": image_registrator}
METHODS = {"fusion": ours} | {name: partial(peer, method) for name, method in PEERS.items()}
ALL = ",".join(METHODS)


@app.command()
def pairs(
    folder: Path, methods: str = ALL, part: Part = Part.report, seed: int = 200, every: int = 1
) -> None:
    """One pair of each kind from each photo. The error is that of the worst board corner."""
    rows = []
    for source, kind in list(product(source_photos(folder, part), KINDS))[::every]:
        pair = make_pair(source, kind, seed)
        for method in methods.split(","):
            found, ok = METHODS[method](pair.photo, pair.cube)
            rows.append((method, kind, pair.source, pair.error(found.forward), ok))

    table = pd.DataFrame(rows, columns=["method", "kind", "source", "error", "ok"])
    table["hit"] = table.ok & (table.error <= 1)
    table["wrong"] = table.ok & (table.error > 3)
    summary = table.groupby("method", sort=False).agg(
        pairs=("error", "size"),
        ok_within_1_px=("hit", "mean"),
        median_px=("error", "median"),
        ok_but_over_3_px=("wrong", "sum"),
        refused=("ok", lambda ok: (~ok).sum()),
    )
    by_kind = table.pivot_table("hit", "kind", "method", sort=False)
    misses = table[(table.method == "fusion") & ~table.hit]
    print(*(part.round(3).to_string() for part in (summary, by_kind, misses)), sep="\n\n")


@app.command()
def rigs(
    folder: Path,
    part: Part = Part.report,
    seed: int = 200,
    every: int = 1,
    wander: float = 4,
    lens: float = 0.05,
) -> None:
    """The same pairs through a lens and on an uneven belt. The error is the mean over the board."""
    rows = []
    for source, kind in list(product(source_photos(folder, part), KINDS))[::every]:
        pair = distorted(make_pair(source, kind, seed), seed, wander, lens)
        found, ok = ours(pair.photo, pair.cube)
        planar = pair.mean_error(partial(project, found.homography))
        rows.append((kind, pair.source, ok, pair.mean_error(found.forward), planar))

    table = pd.DataFrame(rows, columns=["kind", "source", "ok", "error", "planar"])
    hit = table.ok & (table.error < 0.4)
    print(table[~hit].round(2).to_string())
    print(
        f"{len(table)} pairs: {hit.mean():.1%} ok and under 0.4 px, {(~table.ok).sum()} refused, "
        f"{(table.ok & (table.error > 1.5)).sum()} ok but over 1.5 px. The median is "
        f"{table.error.median():.2f} px, and {table.planar.median():.2f} by the homography alone."
    )


@app.command()
def sensors(folder: Path, methods: str = ALL, every: int = 1) -> None:
    """A result is right if its landmarks' mean error is within 2 px of the dataset's own."""
    landmarks = list(json.loads((folder / "landmarks.json").read_text()).items())[::every]
    for method in methods.split(","):
        rows, start = [], time.process_time()
        for name, marks in landmarks:
            files = (folder / f"{name}_{side}.jpg" for side in ("moving", "frame"))
            found, ok = METHODS[method](*map(open_raster, files))
            gaps = found.forward(np.array(marks["moving"])) - marks["frame"]
            rows.append((ok, np.linalg.norm(gaps, axis=1).mean() - marks["floor"]))
        ok, over = map(np.array, zip(*rows, strict=True))
        print(
            f"{method}: {(ok & (over <= 2)).sum()} of {len(ok)} right and ok, "
            f"{(ok & (over > 3)).sum()} ok but over 3 px, {time.process_time() - start:.1f} CPU s"
        )


@app.command()
def different(
    folder: Path, methods: str = ALL, part: Part = Part.report, seed: int = 200, each: int = 4
) -> None:
    """Each board's photo against the cubes of the next few other boards."""
    sources = source_photos(folder, part)
    made = [make_pair(path, KINDS[index % len(KINDS)], seed) for index, path in enumerate(sources)]
    mismatched = []
    for index, source in enumerate(sources):
        later = np.roll(np.arange(len(sources)), -index)
        others = [other for other in later if board_name(sources[other]) != board_name(source)]
        mismatched += [(made[index].photo, made[other].cube) for other in others[:each]]
    for method in methods.split(","):
        accepted = sum(METHODS[method](*pair)[1] for pair in mismatched)
        print(f"{method}: accepted {accepted} of {len(mismatched)}")


@app.command()
def real(folder: Path, methods: str = ALL) -> None:
    """Mean distance from the reference over labelled pixels, and a measure that needs none."""
    references = json.loads((folder / "photo_to_hsi_homographies.json").read_text())
    for board, reference in references.items():
        photo = open_raster(folder / f"photos/{board}.png")
        cube = open_raster(folder / f"hsi_true_colour/{board}.png")
        labels = cv2.imread(str(folder / f"labels/{board}.png"), cv2.IMREAD_GRAYSCALE)
        points = np.argwhere(labels)[:, ::-1]
        answers = {method: METHODS[method](photo, cube) for method in methods.split(",")}
        answers["reference"] = Transform.of(np.array(reference)), True
        for name, (found, ok) in answers.items():
            moved = found.forward(project(np.linalg.inv(reference), points))
            error = np.linalg.norm(moved - points, axis=1).mean()
            left = _local_shift(photo, cube, found, labels > 0) if error < 20 else np.nan
            print(f"board {board} {name}: {error:.2f} px, ok {ok}, local shift {left:.2f} px")


def _local_shift(photo: Raster, cube: Raster, found: Transform, where: np.ndarray) -> float:
    """The median shift that OpenCV's dense optical flow still finds between the aligned pair."""
    warped, _ = Warp(photo, found, cube.shape).read(slice(None), slice(None))
    greys = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (display(cube), warped)]
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    shifts = flow.calc(*map(cv2.equalizeHist, greys), None)
    return float(np.median(np.linalg.norm(shifts, axis=2)[where]))


@app.command()
def speed(methods: str = ALL, repeats: int = 5) -> None:
    """Opened files to homography on simulated boards, and the warp beside kornia's."""
    import kornia  # noqa: F401 (its import is not to be timed)

    for size, photo_size in (((272, 499), None), ((1100, 1024), (3365, 2518))):
        with tempfile.TemporaryDirectory() as name:
            folder = write_dataset(name, 1, size=size, photo_size=photo_size).parent
            truth = np.array(json.loads((folder / "homographies.json").read_text())["board01"])
            photo = open_raster(folder / "rgb/board01.jpg")
            cube = open_raster(folder / "hsi/board01.hdr")
            print(f"cube {cube.shape}, photo {photo.shape}")

            jobs = {method: METHODS[method] for method in methods.split(",")}
            jobs["fusion, from a rig"] = partial(ours, guess=translation(3, -2) @ truth)
            for method, job in jobs.items():
                seconds, (found, _) = _fastest(partial(job, photo, cube), repeats)
                error = distance(found.homography, truth, corners(photo.shape))
                print(f"  {method}: {seconds:.3f} s, {error:.2f} px at the photo's corners")
            _time_warps(photo, truth, size, repeats)


def _time_warps(photo: Raster, homography: np.ndarray, size: tuple[int, int], repeats: int) -> None:
    import torch
    from kornia.geometry import warp_perspective

    pixels = torch.tensor(display(photo)).permute(2, 0, 1)[None].float()
    matrix = torch.tensor(resizing(2, 2) @ homography)[None].float()
    jobs = {
        "fusion, antialiased": partial(
            Warp(photo, Transform.of(homography), size, 2).read, slice(None), slice(None)
        ),
        "kornia, aliased": partial(warp_perspective, pixels, matrix, (2 * size[0], 2 * size[1])),
    }
    for name, job in jobs.items():
        print(f"  warp at scale 2, {name}: {_fastest(job, repeats)[0]:.3f} s")


def _fastest(job: Callable, repeats: int) -> tuple:
    """The best time and the result. Slow jobs are not repeated."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        runs.append(time.perf_counter() - start)
        if sum(runs) > 5:
            break
    return min(runs), result


if __name__ == "__main__":
    app()
