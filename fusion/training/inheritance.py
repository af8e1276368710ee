"""Start a network from the weights of finished runs."""

from torch import nn

from fusion.model.bodies import FeatureFusion, LogitFusion
from fusion.model.network import Network
from fusion.recipe.schema import Recipe
from fusion.runs.record import Run, open_run
from fusion.runs.restoring import restore_network
from registry import FusionError


def inherit(network: Network, recipe: Recipe, classes: tuple[str, ...]) -> None:
    if recipe.train.fine_tune:
        _fine_tune(network, open_run(recipe.train.fine_tune), classes)
    for folder in recipe.train.warm_start:
        _warm_start(network, open_run(folder))


def _fine_tune(network: Network, parent: Run, classes: tuple[str, ...]) -> None:
    """Take the whole network. Classes that both runs have keep their output weights."""
    old = restore_network(parent)
    if list(old.modalities) != list(network.modalities):
        raise FusionError(
            f"{parent.folder} takes {', '.join(old.modalities)}, so it cannot be fine-tuned on "
            f"{', '.join(network.modalities)}. train.warm_start takes single encoders."
        )
    state, fresh = old.body.state_dict(), network.body.state_dict()
    for key in state.keys() & fresh.keys():
        if key.split(".")[-2] == "output" and classes != parent.record.classes:
            kept, state[key] = state[key], fresh[key].clone()
            for row, name in enumerate(parent.record.classes):
                if name in classes and kept.shape[1:] == fresh[key].shape[1:]:
                    state[key][classes.index(name)] = kept[row]
    _load(network.body, state, parent)
    for name in network.modalities:
        _take_statistics(network, old, name)


def _warm_start(network: Network, parent: Run) -> None:
    """Take a single-modality run's encoder, with the layers that fit it to the pyramid."""
    old = restore_network(parent)
    name, *others = old.modalities
    if others or name not in network.modalities:
        raise FusionError(
            f"train.warm_start takes runs of one of {', '.join(network.modalities)}, but "
            f"{parent.folder} takes {', '.join(old.modalities)}. See train.fine_tune."
        )
    body = network.body
    if not (isinstance(body, FeatureFusion | LogitFusion) and isinstance(old.body, FeatureFusion)):
        raise FusionError("train.warm_start needs a head that fuses features or logits.")
    _load(body.encoders.chain(name), old.body.encoders.chain(name).state_dict(), parent)
    _take_statistics(network, old, name)

    # Layers after the encoder carry over where the pyramid has kept its shape.
    position = body.encoders.position[name]
    pairs: list[tuple[nn.Module, nn.Module]] = [(body.necks[position], old.body.necks[0])]
    if isinstance(body, LogitFusion):
        pairs.append((body.tops[position], old.body.top))
    for new, trained in pairs:
        if _shapes(new) == _shapes(trained):
            new.load_state_dict(trained.state_dict())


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
