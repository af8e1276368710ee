"""Write a store, a study, and a finished and an unfinished run, from fixed inputs.

    python tests/formats/fixtures.py tests/formats/v2

Run that once for each new format version, and never change a folder that a release has written.
"""

import json
import shutil
import sys
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from lightning.pytorch.callbacks import LambdaCallback
from PIL import Image

import fusion
from fusion.io.envi import write_envi
from fusion.training.plan import plan_run
from fusion.training.train import carry_out

WAVELENGTHS = (450, 550, 650, 750, 850)
BOARDS = "abc"
DESCRIPTION = """
classes: [others, ic]
modalities: {rgb: '{id}.png', hsi: '{id}.hdr'}
labels: '{id}_mask.png'
registered: true
simulated: true
splits: {train: [a], val: [b], test: [c]}
"""
RECIPE = {
    "model.encoders.rgb": {"name": "strided", "width": 2},
    "model.encoders.hsi": [{"name": "pca", "components": 2}, {"name": "spectral_1x1", "width": 2}],
    "model.widths": [2, 2],
    "fit.rules": [],
    "train": {"steps": 40, "batch": 4, "rate": 0.05, "validate_every": 20, "precision": 32},
}


def board(name):
    """The photo, the cube and the labels, by arithmetic that every machine does alike."""
    y, x, band = np.indices((6, 8, 5))
    labels = ((x + BOARDS.index(name)) % 6 < 3)[..., :1]
    cube = (8 + y + 24 * labels * band + (x * band) % 3).astype(np.float32) / 128
    photo = (cube[..., :3] * 256).astype(np.uint8).repeat(2, 0).repeat(2, 1)
    return photo, cube, labels[..., 0].astype(np.uint8)


def write_fixtures(folder):
    (folder / "files").mkdir(parents=True)
    with chdir(folder):
        for name in BOARDS:
            photo, cube, labels = board(name)
            Image.fromarray(photo).save(f"files/{name}.png")
            Image.fromarray(labels).save(f"files/{name}_mask.png")
            write_envi(f"files/{name}.hdr", cube, WAVELENGTHS)
        Path("files/dataset.yaml").write_text(DESCRIPTION)
        store = fusion.Store(fusion.prepare("files", "boards.h5").path)
        store.path = Path("boards.h5")  # So that no record names a folder of this machine.

        settings = RECIPE | {"only": "fused", "seeds": [0], "probes": False}
        (planned,) = fusion.ablate("modalities", store, "study", settings).runs
        run = fusion.open_run(Path("study/runs", planned.entry.run))
        with patch("fusion.training.checkpoints.SAVE_SECONDS", 0), suppress(KeyboardInterrupt):
            interrupt = LambdaCallback(on_validation_end=_interrupt)
            carry_out(plan_run(run.recipe, store), Path("unfinished"), callbacks=[interrupt])

        photo, cube, _ = board("c")
        found = fusion.load(run, probabilities=True)(rgb=photo, hsi=cube).probabilities
        Path("expected.json").write_text(json.dumps(found[..., 1].astype(float).round(4).tolist()))
        for rebuilt in ("files", "study/tables", "study/figures", "study/cache"):
            shutil.rmtree(rebuilt)
        for rebuilt in ("report.html", "results.csv", "summary.json", ".written"):
            Path("study", rebuilt).unlink()


def _interrupt(*_):
    raise KeyboardInterrupt


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
