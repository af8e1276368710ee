"""Rebuild a trained network from its run folder, with no download and no code from the folder."""

from collections.abc import Sequence

import torch
from safetensors.torch import load_file
from torch import Tensor

from fusion.model.bodies import Body
from fusion.model.chain import pretrained_override
from fusion.model.ensemble import Ensemble, PlainModule
from fusion.model.network import Network
from fusion.runs.record import WEIGHTS, Record, Run
from registry import FusionError
from registry.catalogue import CATALOGUES, MODELS
from registry.pyramid import example, level_of

MODEL_KINDS = ("task", "encoder", "fusion", "decoder", "model", "feature")
"""The plug-ins that a trained model is made of. The others only served to train it."""


def restore_network(run: Run) -> Network:
    """A finished run's network, on the CPU and in evaluation mode.

    Args:
        run: A run of a network. Its plug-ins must be loaded.
    """
    expected = run.outcome.signature
    edited = edited_plugins(run)
    network = blank_network(run.record)

    # An edit that leaves the network's answer alone does no harm.
    try:
        network.load_state_dict(read_weights(run))
        same = not edited or torch.allclose(signature(network), torch.tensor(expected), 1e-2, 1e-2)
    except RuntimeError:
        same = False
    if not same:
        cause = f"the {' or the '.join(edited)} has changed" if edited else "they are another run's"
        raise FusionError(
            f"The weights in {run.folder} no longer fit its network: {cause}. "
            "Restore what it was trained with, or train it again."
        )
    return network


def blank_network(record: Record) -> Network:
    """The network that a run's weights fit, in evaluation mode and without them."""
    task, config, modalities = record.task, record.recipe.model, record.modalities
    if record.members:
        return ensemble_of(record, [blank_network(member) for member in record.members])
    if not (record.is_plain_module and config.network):
        return task.network(modalities, download=False).eval()
    plugin = MODELS[config.network.name]
    module = plugin.build(modalities, config.network.options | pretrained_override(plugin, False))
    return _around(PlainModule(modalities, module, task.output_layer), record)


def ensemble_of(record: Record, members: Sequence[Network]) -> Network:
    """The network of an ensemble's record, from those of its members."""
    network = _around(Ensemble(record.modalities, members), record)
    for member in members:
        for name in member.modalities:
            network.standardiser(name).load_state_dict(member.standardiser(name).state_dict())
    return network


def _around(body: Body, record: Record) -> Network:
    task, config = record.task, record.recipe.model
    return Network(record.modalities, config, task.output_layer, task.is_dense, body).eval()


def read_weights(run: Run) -> dict[str, Tensor]:
    """The tensors of a finished run, by name."""
    run.check_weights()
    return load_file(run.folder / WEIGHTS)


@torch.no_grad()
def signature(network: Network) -> Tensor:
    """A few logits of a network on the CPU for a fixed input around the training mean."""
    inputs = {}
    for name, modality in network.modalities.items():
        spread = network.standardiser(name).variance.sqrt().view(1, -1, 1, 1)
        inputs[name] = network.mean_input(name) + spread * (example(level_of(modality), 32) - 0.5)
    cell = min(network.cell, 8)
    return network(inputs)[0, :, 3 // cell :: 8 // cell, 5 // cell :: 8 // cell].flatten()


def edited_plugins(run: Run) -> list[str]:
    """The model's plug-ins whose code has changed since training, or whose files may have."""
    edited = []
    for key, fingerprint in run.record.plugins.items():
        kind, _, name = key.partition("/")
        if kind not in MODEL_KINDS:
            continue
        plugin = CATALOGUES[kind].all().get(name)
        if plugin is None:
            raise FusionError(
                f"{run.folder} needs the {kind} {name!r}, which is not loaded. "
                "Pass --plugin FILE, or install the package that has it."
            )
        if plugin.fingerprint != fingerprint or plugin.files:
            edited.append(str(plugin))
    return edited
