"""CPU time and peak memory of reading a COCO file, at the size of COCO's val2017 and ten times it.

The files are simulated: 7 polygons of 30 points a picture. Run: python scripts/benchmark_labels.py
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fusion.store.sources.layouts import read_dataset

USUAL = 5000
OBJECTS = 7


def write(folder: Path, count: int) -> Path:
    """The pictures are empty files, since only their names are looked at."""
    outline = np.random.default_rng(0).uniform(0, 400, 60).round(2).tolist()
    shape = {"category_id": 1, "bbox": [0, 0, 400, 400], "segmentation": [outline], "iscrowd": 0}
    content = {
        "images": [
            {"id": n, "file_name": f"{n:012}.jpg", "width": 640, "height": 480}
            for n in range(count)
        ],
        "annotations": [{"id": n, "image_id": n % count, **shape} for n in range(OBJECTS * count)],
        "categories": [{"id": 1, "name": "part"}],
    }
    for number in range(count):
        (folder / f"{number:012}.jpg").touch()
    (folder / "instances.json").write_text(json.dumps(content))
    return folder / "instances.json"


def measure(file: Path) -> None:
    start = time.process_time()
    boxes = sum(len(sample.boxes.read().boxes) for sample in read_dataset(file).boards)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{file.stat().st_size / 1e6:.0f} MB, {boxes:,} boxes: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(Path(sys.argv[1]))
    for count in () if sys.argv[1:] else (USUAL, 10 * USUAL):
        with tempfile.TemporaryDirectory() as name:
            subprocess.run([sys.executable, __file__, write(Path(name), count)], check=True)
