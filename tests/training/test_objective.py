from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn import functional

import fusion
from fusion.runs.restoring import read_weights
from fusion.training.loop import set_up
from fusion.training.plan import plan_run
from registry import (
    UNLABELLED,
    Batch,
    FusionError,
    LevelFusion,
    add_loss,
    collect_losses,
    collect_maps,
    register_encoder,
    register_fusion,
    supervise,
)

SMALL = [
    "model.encoders={rgb: strided, hsi: spectral_1x1}",
    "model.widths=[8,8]",
    "data.scales={rgb: 2, hsi: 1}",
    "train.precision=32",
    "train.modality_heads=0",
]


@pytest.fixture
def plugins(scratch_registry):
    @register_fusion("sparse_gate")
    class SparseGate(LevelFusion):
        def __init__(self, modalities: int):
            super().__init__()
            self.gates = nn.Parameter(torch.ones(modalities, 1, 1, 1, 1))

        def forward(self, maps):
            add_loss("sparsity", self.gates.abs().mean())
            return (self.gates * maps).sum(0)

    @register_encoder("watched")
    class Watched(nn.Conv2d):
        def __init__(self, modality):
            super().__init__(modality.channels, 5, 4, stride=4)

        def forward(self, values):
            self.seen = super().forward(values)
            if self.training:
                supervise("inner", self.seen, weight=0.4)
            return self.seen


@pytest.fixture
def one_step(tiny_store, quick):
    """A recipe's module, its first batch, and the loss of that batch."""

    def run(*settings, shown=None):
        setup = set_up(
            plan_run(fusion.load_recipe("fused", [*quick, *SMALL, *settings]), tiny_store)
        )
        module, batch = setup.module, setup.data.crops[0].real()
        return module, batch, module.objective(module.network, module.network, batch, shown)

    return run


def test_every_term_is_weighted_by_its_name(plugins, one_step):
    weights = "train.loss_weights={dice: 0.25, sparsity: 3}"
    module, _, (total, terms) = one_step("model.fusion=sparse_gate", weights)
    assert terms["sparsity"] == len(module.network.body.head)
    expected = terms["cross_entropy"] + 0.25 * terms["dice"] + 3 * terms["sparsity"]
    assert total.item() == pytest.approx(expected)


def test_a_misspelt_term_is_refused(plugins, one_step):
    with pytest.raises(FusionError, match="Did you mean 'sparsity'"):
        one_step("model.fusion=sparse_gate", "train.loss_weights.sparsty=1")
    with pytest.raises(FusionError, match="no term of the task's loss above 0"):
        one_step("train.loss_weights={dice: 0, cross_entropy: 0}")


def test_one_modality_alone_takes_the_fused_models_weights(one_step):
    alone = "model.encoders.hsi=null"
    _, _, (_, terms) = one_step(alone, "train.loss_weights={sparsity: 2, hsi_head: 1}")
    assert list(terms) == ["cross_entropy", "dice"]
    with pytest.raises(FusionError, match="Did you mean 'dice'"):
        one_step(alone, "train.loss_weights.dise=2")


def test_a_module_that_keeps_its_last_map_can_be_averaged(plugins, tiny_store, quick):
    recipe = fusion.load_recipe("hsi", [*quick, "model.encoders.hsi=watched"])
    module = set_up(plan_run(recipe, tiny_store)).module
    assert deepcopy(module).validator is module.validator


def test_terms_are_collected_from_compiled_code():
    @torch.compile(backend="eager")
    def forward(values):
        add_loss("size", values.sum())
        return values + 1

    forward(torch.ones(2))
    for size in (1, 2):
        with collect_losses() as found:
            forward(torch.full((2,), float(size)))
        assert [(term.name, term.value) for term in found.terms] == [("size", 2 * size)]


def test_an_inner_map_is_stretched_over_the_padding_and_then_cut(plugins, one_step):
    settings = ["model.encoders.hsi=watched", "train.crop=21", "train.loss=cross_entropy"]
    module, batch, (total, terms) = one_step(*settings)
    side = 21 + -21 % module.network.stride
    seen = module.network.body.encoders.chain("hsi").steps[0].seen
    logits = functional.interpolate(module.objective.heads[0]([seen]), side, mode="bilinear")
    expected = functional.cross_entropy(
        logits[..., :21, :21], batch.labels, ignore_index=UNLABELLED
    )
    assert terms["inner"].item() == pytest.approx(expected.item())
    assert total.item() == pytest.approx(terms["cross_entropy"] + 0.4 * terms["inner"])


@pytest.mark.parametrize("head", ["concat", "late"])
def test_a_modalitys_head_trains_that_encoder_alone(head, one_step):
    module, batch, (_, terms) = one_step(f"model.fusion={head}", "train.modality_heads=0.5")
    assert list(terms) == ["cross_entropy", "dice", "rgb_head", "hsi_head"]
    inputs = batch.inputs | {"hsi": batch.inputs["hsi"].flip(3)}
    _, other = module.objective(module.network, module.network, Batch(inputs, batch.labels))
    assert other["rgb_head"] == terms["rgb_head"]
    assert other["hsi_head"] != terms["hsi_head"]


def test_a_head_is_not_asked_about_crops_that_lack_its_modality(one_step):
    _, _, (_, terms) = one_step("train.modality_heads=1", shown={"hsi": torch.zeros(0).long()})
    assert "rgb_head" in terms and "hsi_head" not in terms


def test_heads_change_what_is_learned_but_are_not_saved(tiny_store, quick, tmp_path):
    plain, helped = (
        read_weights(fusion.train("fused", tiny_store, tmp_path / weight, [*quick, *SMALL, weight]))
        for weight in ("train.modality_heads=0", "train.modality_heads=1")
    )
    assert plain.keys() == helped.keys()
    assert not all(torch.equal(plain[key], helped[key]) for key in plain)


def test_a_term_must_be_one_number_but_only_in_training():
    add_loss("ignored", torch.ones(3))
    with collect_losses(), pytest.raises(FusionError, match=r"shape \(3,\)"):
        add_loss("wide", torch.ones(3))


@pytest.mark.parametrize(("head", "groups"), [("gated", 2), ("cross_attention", 1)])
def test_built_in_heads_show_their_maps(head, groups, one_step):
    module, batch, _ = one_step(f"model.fusion={head}", "train.crop=32")
    with collect_maps() as maps:
        module.network(batch.inputs)
    assert maps[0].values.shape == (2, groups, 32, 32)
    assert 0 < maps[0].values.min() < maps[0].values.max() < 1
