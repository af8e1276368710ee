"""Time the feature families against a loop over windows, on one core, and compare their values.

python scripts/benchmark_features.py PHOTO
"""

import sys
import time

import cv2
import features_per_window as direct
import numpy as np
from threadpoolctl import threadpool_limits

from registry import Modality
from registry.catalogue import FEATURES
from registry.feature import Extractor

OURS, LOOPED, REPEATS = 1000, 100, 3
SETS = {
    "colour and texture": [*direct.COLOUR, *(family.__name__ for family in direct.TEXTURE)],
    "all 1,200": [*direct.COLOUR, *direct.ON_GREY],
}


def quickest(job):
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        rows = job()
        times.append(time.perf_counter() - start)
    return rows, min(times) / len(rows) * 1e6


def compare(windows, families):
    extract = Extractor(Modality("rgb", 3), [(FEATURES[name], {}) for name in families])
    ours, fast = quickest(lambda: extract(windows, 1 / 255))
    theirs, slow = quickest(lambda: [direct.describe(one, families) for one in windows[:LOOPED]])
    agree = np.isclose(ours[:LOOPED], theirs, 1e-3, 1e-3).mean()
    return f"{slow:.0f} | {fast:.0f} | {slow / fast:.1f} | {agree:.2%}"


def main(path):
    cv2.setNumThreads(1)
    photo = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    random = np.random.default_rng(0)
    print("| features | window | loop, µs | ours, µs | times as fast | values that agree |")
    print("|---|---|---|---|---|---|")
    for name, families in SETS.items():
        for side in (5, 10, 15, 20, 25):
            corners = random.integers(np.subtract(photo.shape[:2], side), size=(OURS, 2))
            windows = np.stack([photo[y : y + side, x : x + side] for y, x in corners])
            print(f"| {name} | {side} | {compare(windows, families)} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1])
