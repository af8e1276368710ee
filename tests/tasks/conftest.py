import cv2
import numpy as np
import pytest
from PIL import Image

import fusion

SIDE = 96


def pair(number):
    """Simulated: a template of black blocks, a copy with a spot and a hole, and their boxes."""
    random = np.random.default_rng(number)
    template = np.full((SIDE, 2 * SIDE), 255, np.uint8)
    for x, y, width, height in random.integers([0, 0, 4, 4], [2 * SIDE, SIDE, 16, 16], (40, 4)):
        template[y : y + height, x : x + width] = 0
    spots = random.integers([14, 14], [34, 80], (2, 2)) + np.array([[0, 0], [48, 0]])
    for (x, y), ground in zip(spots, (255, 0), strict=True):
        template[y - 12 : y + 12, x - 12 : x + 12] = ground
    tested = template.copy()
    for (x, y), colour in zip(spots.tolist(), (0, 255), strict=True):
        cv2.circle(tested, (x, y), 5, colour, -1)
    boxes = [[x - 10, y - 10, x + 10, y + 10, 5 + i] for i, (x, y) in enumerate(spots.tolist())]
    return template, tested, boxes


@pytest.fixture(scope="session")
def deeppcb(tmp_path_factory):
    """A folder in DeepPCB's layout, with JPEG and 1-bit PNG pictures, and its store."""
    root = tmp_path_factory.mktemp("deeppcb")
    for folder in ("1", "1_not"):
        (root / "group1" / folder).mkdir(parents=True)
    for number in range(24):
        template, tested, boxes = pair(number)
        Image.fromarray(template).convert("1").save(root / f"group1/1/{number}_temp.png")
        Image.fromarray(tested).save(root / f"group1/1/{number}_test.jpg", quality=98)
        np.savetxt(root / f"group1/1_not/{number}.txt", boxes, "%d")
    for name, numbers in (("trainval", range(20)), ("test", range(20, 24))):
        lines = [f"group1/1/{number}.jpg group1/1_not/{number}.txt" for number in numbers]
        (root / f"{name}.txt").write_text("\n".join(lines))
    fusion.prepare(root, root / "store.h5")
    return root


@pytest.fixture(scope="session")
def make_pair():
    return pair
