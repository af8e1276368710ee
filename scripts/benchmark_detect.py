"""Time a trained run on a dataset's test files and, for pairs, count its false alarms.

    python scripts/benchmark_detect.py RUN DATASET

A good board is simulated: a test template, shifted by up to 3 pixels and given edge noise, against
the template itself. Both kinds of noise are other than the one used in training.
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
SPECKLED = 0.2
EDGE_NOISE = 0.12
"""Of the way from black to white, after a blur of one pixel."""


def shifted(template, random):
    shift = np.column_stack([np.eye(2), random.integers(-SHIFT, SHIFT + 1, 2)])
    return cv2.warpAffine(template, shift, template.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def wavy_copy(template, random):
    """Shifted, blurred and thresholded again, so that its edges wander by about a pixel."""
    moved = shifted(template, random)
    soft = cv2.GaussianBlur(moved.astype(np.float32) / 255, (0, 0), 1)
    noise = cv2.GaussianBlur(random.standard_normal(soft.shape, np.float32), (0, 0), 1)
    noise = (noise * EDGE_NOISE / noise.std()).clip(-0.45, 0.45)
    return (soft + noise > 0.5).astype(np.uint8) * 255


def speckled_copy(template, random):
    """Shifted likewise, with a fifth of the pixels along its edges turned over."""
    moved = shifted(template, random)
    is_edge = cv2.morphologyEx(moved, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 127
    return np.where(is_edge & (random.random(moved.shape) < SPECKLED), 255 - moved, moved)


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
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()

    dataset, predictor = read_dataset(arguments.dataset), fusion.load(arguments.run)
    test = predictor.record.source.splits[arguments.split][:: arguments.every]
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
        templates = [open_raster(own["template"]).pixels()[..., 0] for own in boards.values()]
        for copy in (wavy_copy, speckled_copy):
            random = np.random.default_rng(0)
            alarms = [
                raises_alarm(predictor(template=template, tested=copy(template, random)))
                for template in templates
            ]
            print(f"{copy.__name__}: {sum(alarms)} of {len(alarms)} good boards raise an alarm")


if __name__ == "__main__":
    main()
