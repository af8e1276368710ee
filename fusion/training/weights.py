"""Weights in and out: a run as a PyTorch module, and a module as a run."""

import hashlib
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import torch
from torch import nn

from fusion.model.network import Network
from fusion.recipe.loading import Overrides, changed, leaves, load_recipe, parse_overrides
from fusion.recipe.schema import Recipe
from fusion.runs.identity import identified
from fusion.runs.record import Run, open_run
from fusion.runs.restoring import blank_network, restore_network
from fusion.store.reader import Store, open_store
from fusion.training.plan import Plan, plan_run
from fusion.training.saving import save_as_run
from registry import FusionError, load_plugin, unknown
from registry.catalogue import MODELS
from registry.pyramid import as_pyramid, example, level_of


def load_model(run: str | Path | Run, *, plugins: Sequence[str | Path] = ()) -> Network:
    """A finished run's network as an `nn.Module`, on the CPU and in evaluation mode.

    It takes real values by modality, each (batch, channels, rows × scale, columns × scale), and
    returns logits. Its `modalities` say what those are.

    Args:
        run: The run or its folder.
        plugins: Python files with plug-ins that the run uses.
    """
    load_plugin(*plugins)
    run = open_run(run)
    network = restore_network(run)
    vars(network)["seen"] = run.record.seen  # So that saving it again hides no leak.
    return network


def save_model(
    model: nn.Module,
    recipe: str | Path | Recipe,
    data: str | Path | Store,
    out: str | Path,
    overrides: Overrides = (),
    *,
    trained_on: Sequence[str] = ("train",),
    overwrite: bool = False,
) -> Run:
    """Save a module that was trained elsewhere as a scored run, which every command takes.

    Args:
        model: What `build_model` or `load_model` gave, or an instance of a class registered with
            `register_model`. The latter gets real values by modality, and must return logits.
        recipe: The recipe that the model was built from. For a class of your own, it says which
            modalities, bands and scales the model takes.
        data: The store on which to score the model.
        out: The run's folder.
        overrides: Changes to the recipe. Give your class's options as `model.network`.
        trained_on: The splits that the model was trained on. It is scored on neither "val" nor
            "test" if they are among them.
        overwrite: Replace a different run in `out`.
    """
    model = getattr(model, "_orig_mod", model)  # Inside torch.compile.
    store, is_plain = open_store(data), not isinstance(model, Network)
    changes = dict(leaves(parse_overrides(overrides)))
    of_class = {k: v for k, v in changes.items() if is_plain and k.startswith("model.network")}
    recipe = load_recipe(recipe, {k: v for k, v in changes.items() if k not in of_class})
    if recipe.model.family != "network":
        raise FusionError("This recipe is for a classical model. Choose one for a network.")

    # Fitted before the class is named, so that the bands and scales are those of its datasets.
    plan = plan_run(recipe, store)
    if is_plain:
        plan = plan_run(changed(_naming(type(model), plan.recipe), of_class, "Overrides"), store)
    selection, source = plan.selection(), plan.record.source

    trained_on = [trained_on] if isinstance(trained_on, str) else list(trained_on)
    for split in set(trained_on) - source.splits.keys():
        raise unknown("split for trained_on", split, source.splits)
    seen = {*plan.record.seen, *selection.fingerprints(*trained_on), *vars(model).get("seen", ())}
    record = plan.record.model_copy(update={"is_plain_module": is_plain, "seen": sorted(seen)})
    plan = Plan(record.without_split("val") if "val" in trained_on else record, plan.store)

    network = _rebuilt(deepcopy(model).cpu().float().eval(), plan)
    imported = _fingerprint(network, trained_on)
    record = identified(plan.record.model_copy(update={"imported": imported}))
    return save_as_run(network, record, plan.store, Path(out), overwrite)


def _naming(kind: type, recipe: Recipe) -> Recipe:
    """The recipe with the class as its `model.network`."""
    names = [name for name, plugin in MODELS.all().items() if plugin.factory is kind]
    if recipe.model.network:
        return recipe
    if not names:
        raise FusionError(
            f"A run holds no code, so it cannot rebuild a {kind.__name__}. Wrap it in a class with "
            '@register_model("my_name") whose constructor takes the modalities, and save that.'
        )
    return changed(recipe, {"model.network": names[0]}, "The recipe")


@torch.no_grad()
def _rebuilt(model: nn.Module, plan: Plan) -> Network:
    """The network as the run will open it, once it is sure to answer as the model does."""
    record = plan.record
    network = blank_network(record)
    copy = network.get_submodule("body.model") if record.is_plain_module else network
    if record.is_plain_module:  # Probes and prediction put the mean in a missing camera's place.
        network.fit(record.task.crops(plan.selection(), [], network.cell).fitting_samples())

    remedy = "Give the recipe and options that the model was built with."
    try:
        copy.load_state_dict(model.state_dict())
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:200]
        raise FusionError(f"The model's weights do not fit the recipe ({cause}) {remedy}") from None
    if isinstance(model, Network) and [*model.modalities.items()] != [*network.modalities.items()]:
        raise FusionError(f"The model takes other modalities or bands than the recipe. {remedy}")

    inputs = {name: example(level_of(one)) for name, one in record.modalities.items()}
    expected, found = (as_pyramid(one(inputs))[0] for one in (model, copy))
    if not expected.isfinite().all():
        raise FusionError("The model returns NaN or infinity. Its training may have diverged.")
    if (
        found.shape != expected.shape
        or (found - expected).abs().max() > 1e-3 * expected.abs().max()
    ):
        raise FusionError(
            f"Built again from its weights, the model answers differently. {remedy} "
            "Keep all else that it depends on in parameters or buffers."
        )
    return network


def _fingerprint(network: Network, trained_on: Sequence[str]) -> str:
    digest = hashlib.sha256(repr(sorted(trained_on)).encode())
    for weight in network.state_dict().values():
        digest.update(weight.flatten().contiguous().view(torch.uint8).numpy())
    return digest.hexdigest()[:16]
