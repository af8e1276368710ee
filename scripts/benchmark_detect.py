"""Time a trained run on a dataset's test files and, for pairs, count its false alarms.

    python scripts/benchmark_detect.py RUN DATASET

A good board is simulated: a test template shifted by up to 3 pixels, whose edges wander by about a
pixel, against the template itself. That noise is of another kind than the one used in training.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import fusion
from fusion.io.raster import open_raster
from fusion.store.sources.layouts import read_dataset

SHIFT = 3
EDGE_NOISE = 0.12
"""Of the way from black to white, after a blur of one pixel."""


def good_copy(template, random):
    shift = np.column_stack([np.eye(2), random.integers(-SHIFT, SHIFT + 1, 2)])
    moved = cv2.warpAffine(template, shift, template.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    soft = cv2.GaussianBlur(moved.astype(np.float32) / 255, (0, 0), 1)
    noise = cv2.GaussianBlur(random.standard_normal(soft.shape, np.float32), (0, 0), 1)
    noise = (noise * EDGE_NOISE / noise.std()).clip(-0.45, 0.45)
    return (soft + noise > 0.5).astype(np.uint8) * 255


def raises_alarm(result):
    return result.verdict == "defective" if hasattr(result, "verdict") else len(result.boxes) > 0


def report(what, count, start):
    seconds = time.perf_counter() - start
    print(f"{what}: {count / seconds:.1f} boards a second, {seconds / count:.3f} s each")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--every", type=int, default=1, help="Take only every so-manieth board.")
    parser.add_argument("--only", choices=["speed", "alarms"])
    arguments = parser.parse_args()

    dataset, predictor = read_dataset(arguments.dataset), fusion.load(arguments.run)
    test = dataset.split_sets["default"]["test"][:: arguments.every]
    boards = {
        board.id: {name: capture.path for name, capture in board.captures.items()}
        for board in dataset.boards
        if board.id in test
    }

    if arguments.only != "alarms":
        predictor.predict(boards[test[0]])
        start = time.perf_counter()
        for files in boards.values():
            predictor.predict(files)
        report("From files to answers, one at a time", len(boards), start)

        with tempfile.TemporaryDirectory() as scratch:
            folders = {name: Path(scratch, name) for name in dataset.cameras}
            for board, files in boards.items():
                for name, path in files.items():
                    folders[name].mkdir(exist_ok=True)
                    (folders[name] / f"{board}{path.suffix}").symlink_to(path.resolve())
            start = time.perf_counter()
            done = fusion.predict(predictor, folders, Path(scratch, "out"))
            report("From folders to result files", len(done.boards), start)

    if arguments.only != "speed" and "template" in dataset.cameras:
        random, alarms = np.random.default_rng(0), []
        for files in boards.values():
            template = open_raster(files["template"]).pixels()[..., 0]
            result = predictor.predict(template=template, tested=good_copy(template, random))
            alarms.append(raises_alarm(result))
        print(f"{sum(alarms)} of {len(alarms)} good boards raise an alarm ({np.mean(alarms):.1%})")


if __name__ == "__main__":
    main()
