"""`fusion demo`: from simulated camera files to a report, with no network."""

from pathlib import Path

from fusion.io.console import note
from fusion.io.outputs import claimed
from fusion.reporting.summary import Summary
from fusion.simulate.dataset import write_dataset
from fusion.store.building.prepare import prepare
from fusion.study.ablate import ablate
from fusion.study.local import limited_to
from registry import FusionError

FILES = "simulated-boards"
BOARDS = 40
SIZE = (64, 96)

SMALL_MODEL = {
    "data.scales.rgb": 2,
    "data.bands.hsi": {"start": 10, "step": 4},
    "model.encoders.rgb": {"name": "plain_cnn", "widths": [8, 16]},
    "model.encoders.hsi": {"name": "spectral_1x1", "width": 16},
    "model.fusion": "sum",
    "model.decoder": "unet",
    "model.widths": [16, 16, 16],
    "train.steps": 120,
    "train.batch": 8,
    "train.crop": 24,
    "train.rate": 0.01,
    "train.validate_every": 20,
    "train.loss": {"name": "cross_entropy", "weights": [0.3, 1, 1, 1]},
    "train.precision": 32,
    "train.augment": "flip",
    "train.focus": 0.7,
    "train.weight_decay": 0.05,
    "train.modality_dropout": 0,
}
"""Nine runs of this take well under a minute on a laptop, and it needs no pretrained weights."""


def demo(out: str | Path = "fusion-demo") -> Summary:
    """Write `out`/report.html. Called again on the same folder, it resumes.

    Args:
        out: A new folder, or one that the demo wrote.
    """
    out = Path(out)
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / FILES).is_dir()):
        raise FusionError(f"{out} already holds something else. Choose another --out.")

    note(
        f"Drawing {BOARDS} simulated boards as unregistered JPEG photos and ENVI cubes. "
        "Their connectors show only in the spectra, and their ICs only in the photo."
    )
    with claimed(out / FILES):
        if not (out / FILES / "dataset.yaml").exists():
            write_dataset(out / FILES, BOARDS, size=SIZE, complementary=True)
    store = prepare(out / FILES, out / "boards.h5", skip_unaligned=True)
    with limited_to(threads=1):  # More gain little here, and stall on a busy machine.
        summary = ablate("modalities", store.path, out, SMALL_MODEL).summary
    assert summary is not None
    return summary
