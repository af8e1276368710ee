import fusion
from fusion.simulate.dataset import write_dataset

RECIPE = """
data: {scales: {rgb: 1}}
model:
  encoders: {rgb: {name: spectral_1x1, width: 8}, hsi: {name: spectral_1x1, width: 8}}
  fusion: concat
  widths: [8]
train: {steps: 100, validate_every: 100, batch: 8, crop: 24, rate: 0.03, augment: flip}
"""


def test_fused_beats_each_modality_where_each_camera_has_its_decoy(tmp_path):
    """Simulated boards hold parts that only the photo, or only the cube, can tell apart."""
    dataset = write_dataset(tmp_path / "boards", 10, size=(64, 80), bands=12, registered=True)
    store = fusion.prepare(dataset, tmp_path / "boards.h5").path
    (tmp_path / "recipe.yaml").write_text(RECIPE)

    variants = {"fused": [], "rgb": ["model.encoders.hsi=null"], "hsi": ["model.encoders.rgb=null"]}
    scores = {
        name: fusion.train(tmp_path / "recipe.yaml", store, tmp_path / name, drop).scores().miou
        for name, drop in variants.items()
    }
    assert scores["fused"] > max(scores["rgb"], scores["hsi"]) + 0.02, scores
