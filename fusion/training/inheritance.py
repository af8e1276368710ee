"""Start a network from the weights of finished runs."""

from typing import Any

from torch import nn

from fusion.model.bodies import FeatureFusion, LogitFusion
from fusion.model.network import Network
from fusion.recipe.schema import Recipe
from fusion.runs.record import Run, open_run
from fusion.runs.restoring import restore_network
from registry import FusionError


def inherit(network: Network, recipe: Recipe, classes: tuple[str, ...]) -> None:
    """Load what `train.fine_tune` and `train.warm_start` name.

    Args:
        network: The new run's network, which is changed in place.
        recipe: The new run's recipe.
        classes: The new run's classes.
    """
    if recipe.train.fine_tune:
        _fine_tune(network, open_run(recipe.train.fine_tune), recipe.task, classes)
    for folder in recipe.train.warm_start:
        _warm_start(network, open_run(folder))


def _fine_tune(network: Network, parent: Run, task: str, classes: tuple[str, ...]) -> None:
    """Take the whole network. Classes that both runs have keep their output weights."""
    old = restore_network(parent)
    if list(old.modalities) != list(network.modalities):
        raise FusionError(
            f"{parent.folder} takes {', '.join(old.modalities)}, so it cannot be fine-tuned on "
            f"{', '.join(network.modalities)}. train.warm_start takes the encoders that both have."
        )
    state, fresh = old.body.state_dict(), network.body.state_dict()
    has_other_outputs = classes != parent.record.classes or (
        not classes and task != parent.recipe.task
    )
    for key in state.keys() & fresh.keys():
        if key.split(".")[-2] == "output" and has_other_outputs:
            kept, state[key] = state[key], fresh[key].clone()
            for row, name in enumerate(parent.record.classes):
                if name in classes and kept.shape[1:] == fresh[key].shape[1:]:
                    state[key][classes.index(name)] = kept[row]
    _load(network.body, state, parent)
    for name in network.modalities:
        _take_statistics(network, old, name)


def _warm_start(network: Network, parent: Run) -> None:
    """Take the encoder of each modality that both have, with the layers up to the pyramid."""
    old = restore_network(parent)
    shared = [name for name in old.modalities if name in network.modalities]
    if not shared:
        raise FusionError(
            f"train.warm_start takes runs with one of {', '.join(network.modalities)}, but "
            f"{parent.folder} takes {', '.join(old.modalities)}."
        )
    body, trained = network.body, old.body
    kinds = FeatureFusion | LogitFusion
    if not (isinstance(body, kinds) and isinstance(trained, kinds)):
        raise FusionError("train.warm_start needs a head that fuses features or logits.")

    for name in shared:
        _load(body.encoders.chain(name), trained.encoders.chain(name).state_dict(), parent)
        _take_statistics(network, old, name)
        # Layers after the encoder carry over where the pyramid has kept its shape.
        new, before = body.encoders.position[name], trained.encoders.position[name]
        pairs: list[tuple[nn.Module, Any]] = [(body.necks[new], trained.necks[before])]
        is_alone = len(old.modalities) == 1 and parent.record.classes
        if isinstance(body, LogitFusion) and isinstance(trained, FeatureFusion) and is_alone:
            pairs.append((body.tops[new], trained.top))
        for fresh, learned in pairs:
            if _shapes(fresh) == _shapes(learned):
                fresh.load_state_dict(learned.state_dict())


def _take_statistics(network: Network, old: Network, name: str) -> None:
    """Inherited weights expect the inputs standardised as before, unless the camera is another."""
    if old.modalities[name].channels == network.modalities[name].channels:
        network.standardiser(name).load_state_dict(old.standardiser(name).state_dict())


def _shapes(module: nn.Module) -> dict[str, tuple[int, ...]]:
    return {key: tuple(value.shape) for key, value in module.state_dict().items()}


def _load(module: nn.Module, state: dict, parent: Run) -> None:
    try:
        module.load_state_dict(state)
    except RuntimeError:
        raise FusionError(
            f"The weights of {parent.folder} do not fit this recipe's model. Use the same `model` "
            f"settings as its config.yaml, and the same bands or the `wavelength` stem."
        ) from None
