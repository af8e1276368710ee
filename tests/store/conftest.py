import numpy as np
import pytest
import yaml
from PIL import Image

from fusion.io.envi import write_envi
from fusion.store.building.prepare import prepare
from fusion.store.reader import Store


class Folder:
    """A small registered dataset of random values, which a test changes and then prepares."""

    wavelengths = np.linspace(400, 985, 40)

    def __init__(self, path, ids):
        self.path, self.out = path, path.parent / "boards.h5"
        self.keys = {
            "classes": ["others", "ic", "capacitor"],
            "modalities": {"rgb": "rgb/{id}.png", "hsi": "hsi/{id}.hdr"},
            "labels": "labels/{id}.png",
            "registered": True,
        }
        self.cubes, self.photos, self.labels = {}, {}, {}
        self.random = np.random.default_rng(0)
        for board in ids:
            self.add(board)

    def add(self, board):
        self.set_cube(board, self.random.random((6, 8, 40), np.float32))
        self.photos[board] = self.random.integers(0, 256, (12, 16, 3), np.uint8)
        self.picture(f"rgb/{board}.png", self.photos[board])
        self.set_labels(board, self.random.integers(0, 3, (6, 8), np.uint8))

    def set_cube(self, board, values, **fields):
        self.cubes[board] = values
        write_envi(self.path / f"hsi/{board}.hdr", values, self.wavelengths, fields=fields)

    def set_labels(self, board, labels):
        self.labels[board] = labels
        self.picture(f"labels/{board}.png", labels)

    def picture(self, name, pixels):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(self.path / name)
        return self.path / name

    def options(self, modality, **options):
        given = self.keys["modalities"][modality]
        self.keys["modalities"][modality] = (
            {"path": given} if isinstance(given, str) else given
        ) | options

    def files(self, board):
        return {"rgb": self.path / f"rgb/{board}.png", "hsi": self.path / f"hsi/{board}.hdr"}

    def write(self, text="", **keys):
        self.keys |= keys
        (self.path / "dataset.yaml").write_text(yaml.safe_dump(self.keys, sort_keys=False) + text)
        return self.path

    def store(self, text="", **keys):
        return Store(prepare(self.write(text, **keys), self.out).path)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "my data [é]", "abcde")


@pytest.fixture
def whole():
    return lambda scene: scene.read(slice(None), slice(None))
