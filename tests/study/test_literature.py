from fusion.study.loading import load_study
from fusion.study.variants import variants_of
from registry import load_plugin

PLUGINS = """
from torch import nn
from registry import LevelFusion, register_fusion, register_model

@register_fusion("mine")
class Head(LevelFusion):
    def forward(self, maps):
        return maps.amax(0)

@register_model("mine")
class Network(nn.Module):
    def __init__(self, modalities):
        super().__init__()
"""


def variants(store):
    return {v.name: v for v in variants_of(*load_study("literature"), store)}


def test_every_method_gets_every_modality_and_faces_fused(store_of):
    found = variants(store_of(photo="rgb", swir="hsi", vnir="hsi"))

    assert len(found) == 8
    assert all(set(v.recipe.model.encoders) == {"photo", "swir", "vnir"} for v in found.values())
    assert all(v.against == ("fused",) for name, v in found.items() if name != "fused")
    assert found["cmx"].recipe.train == found["fused"].recipe.train


def test_methods_that_the_store_cannot_feed_are_left_out(store_of):
    assert list(variants(store_of(vnir="hsi"))) == ["fused", "mft", "hybridsn", "spectralformer"]
    assert list(variants(store_of(photo="rgb"))) == ["fused", "mft"]


def test_plugins_of_ones_own_join_in(tiny_store, store_of, tmp_path, scratch_registry):
    (tmp_path / "mine.py").write_text(PLUGINS)
    load_plugin(tmp_path / "mine.py")
    found = variants(tiny_store)

    assert found["mine"].recipe.model.fusion.name == "mine"
    assert found["mine-network"].recipe.model.network.name == "mine"
    assert found["mine"].against == found["mine-network"].against == ("fused",)
    assert "mine" not in variants(store_of(vnir="hsi"))


def test_each_share_of_the_labels_faces_all_labels_on_the_same_inputs(tiny_store):
    overrides = ["grid.inputs=[each,fused]", "baseline=label_share=1"]
    found = {v.name: v for v in variants_of(*load_study("labels", overrides), tiny_store)}
    assert found["label_share=0.1-rgb"].against == ("label_share=1-rgb",)
    assert found["label_share=0.1-rgb"].recipe.data.label_share == 0.1
