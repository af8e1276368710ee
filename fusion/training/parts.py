"""What a plan's training is made of, whichever loop runs it."""

from typing import NamedTuple

import torch
from torch import nn

from fusion.data.crops import Crops
from fusion.model.network import Network
from fusion.training.inheritance import inherit
from fusion.training.plan import Plan
from fusion.training.pseudo_labels import PseudoLabelled
from registry import Geometric
from registry.catalogue import AUGMENTATIONS


class Parts(NamedTuple):
    """The untrained network, its training crops, and the augmentations of their values."""

    network: Network
    crops: Crops
    augment: nn.Module


def fitted_parts(plan: Plan) -> Parts:
    """Build them from the run's seed, and fit what the network learns without gradients."""
    task = plan.record.task
    torch.manual_seed(plan.recipe.seed)
    network = task.network(plan.record.modalities)
    geometry, augment = augmentations_of(plan)
    train = plan.recipe.train
    selection = PseudoLabelled(plan.store, plan.recipe) if train.pseudo_labels else plan.selection()
    crops = task.crops(selection, geometry, network.cell)
    if train.plain_ending:
        batches = (train.steps or 0) * train.accumulate * train.devices * train.nodes
        crops.plain_from = batches * (1 - train.plain_ending)
    network.fit(crops.fitting_samples())
    inherit(network, plan.recipe, plan.record.classes)
    return Parts(network, crops, augment)


def augmentations_of(plan: Plan) -> tuple[list[Geometric], nn.Module]:
    """Those that move pixels, and those that change values as one module."""
    specs, modalities = plan.recipe.train.augment, plan.record.modalities
    steps = [AUGMENTATIONS[spec.name].build(modalities, spec.options) for spec in specs]
    geometry = [step for step in steps if isinstance(step, Geometric)]
    return geometry, nn.Sequential(*(step for step in steps if not isinstance(step, Geometric)))
