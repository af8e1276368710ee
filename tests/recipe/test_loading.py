import pytest

from fusion import load_recipe
from fusion.training.plan import plan_run
from registry import FusionError


def test_the_documented_example_loads(tmp_path):
    (tmp_path / "r.yaml").write_text(
        "task: segment\nseed: 0\nmodel:\n  encoders:\n"
        "    rgb: {name: timm, backbone: resnet18, pretrained: true}\n    hsi: spectral_1d\n"
        "  fusion: gated\n  decoder: unet\ntrain: {steps: 2000, rate: 1e-3}\n"
    )
    recipe = load_recipe(tmp_path / "r.yaml")
    assert recipe.model.encoders["rgb"][0].options == {"backbone": "resnet18", "pretrained": True}
    assert (recipe.train.steps, recipe.train.rate) == (2000, 0.001)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["model.encoders.rgb=snv"], [{"name": "snv"}]),
        (["model.encoders.rgb.name=snv"], [{"name": "snv"}]),
        (
            ["model.encoders.rgb=pca", "model.encoders.rgb.whiten=no"],
            [{"name": "pca", "whiten": False}],
        ),
        (
            ["model.encoders.rgb=[snv,pca]", "model.encoders.rgb.1.components=2"],
            [{"name": "snv"}, {"name": "pca", "components": 2}],
        ),
    ],
)
def test_naming_another_plug_in_drops_the_old_options(overrides, expected):
    chain = load_recipe("fused", overrides).model.encoders["rgb"]
    assert [spec.model_dump() for spec in chain] == expected


@pytest.mark.parametrize(("recipe", "removed"), [("rgb", "hsi"), ("hsi", "rgb")])
def test_a_single_modality_recipe_is_the_fused_one_less_an_input(tiny_store, recipe, removed):
    fused = load_recipe("fused", [f"model.encoders.{removed}=null"])
    assert plan_run(load_recipe(recipe), tiny_store).recipe == plan_run(fused, tiny_store).recipe


def test_changing_one_option_keeps_the_others():
    (before,) = load_recipe("rgb").model.encoders["rgb"]
    (after,) = load_recipe("rgb", {"model.encoders.rgb.pretrained": False}).model.encoders["rgb"]
    assert after.model_dump() == before.model_dump() | {"pretrained": False}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.step=5", "Did you mean 'steps'"),
        ("modle.fusion=sum", "Did you mean 'model'"),
        ("train.steps=-1", r"train\.steps"),
        ("train.steps", "key=value"),
        ("seed.x=1", "seed"),
        ("train.loss.weights=sqrt", "by its position"),
        ("predict.overlap=400", "over half the tile"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(FusionError, match=message):
        load_recipe("fused", [override])


def test_a_recipe_that_is_its_own_base_is_refused(tmp_path):
    (tmp_path / "loop.yaml").write_text("base: loop.yaml")
    with pytest.raises(FusionError, match="itself as its base"):
        load_recipe(tmp_path / "loop.yaml")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.encoders.depth=snv", "store holds rgb, hsi"),
        ("data.grid=rgb", "holds only that modality"),
        ("data.labels=monoseg", "No label set named 'monoseg'"),
        ("data.bands.his=[1]", "Did you mean 'hsi'"),
        ("train.freeze=rbg", "Did you mean 'rgb'"),
        ("model.fusion={name: gated, size: 3}", "No option of fusion 'gated' named 'size'"),
    ],
)
def test_a_name_that_the_store_or_registry_lacks_is_refused(tiny_store, override, message):
    with pytest.raises(FusionError, match=message):
        plan_run(load_recipe("fused", [override]), tiny_store)
