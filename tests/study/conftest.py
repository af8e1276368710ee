import pytest
import yaml

import fusion

SMALL = [
    "model.encoders.rgb={name: plain_cnn, widths: [4, 8]}",
    "model.encoders.hsi={name: spectral_1x1, width: 8}",
    "model.widths=[8, 8]",
    "train.augment=flip",
    "train.precision=32",
]


@pytest.fixture(scope="session")
def small(quick):
    return [*quick, *SMALL]


@pytest.fixture
def study_file(tmp_path):
    def write(**content):
        path = tmp_path / "mine.yaml"
        path.write_text(yaml.safe_dump(content, sort_keys=False))
        return path

    return write


@pytest.fixture(scope="session")
def store_of(tiny_dataset):
    """The tiny boards under other modality names, as in store_of(photo="rgb", vnir="hsi")."""

    def make(**modalities):
        path = tiny_dataset.with_name("-".join(modalities) + ".yaml")
        description = yaml.safe_load(tiny_dataset.read_text())
        files = description["modalities"]
        description["modalities"] = {name: files[kind] for name, kind in modalities.items()}
        description["frame"] = list(modalities)[-1]
        if "hsi" not in modalities.values():
            description["labels"] = "photo_labels/{id}.png"
        path.write_text(yaml.safe_dump(description, sort_keys=False))
        return fusion.Store(fusion.prepare(path, path.with_suffix(".h5")).path)

    return make


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    from fusion.reporting import studio

    monkeypatch.setattr(studio, "TIMING_SECONDS", 0)
