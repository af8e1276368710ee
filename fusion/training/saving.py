"""Make a scored run of a network that was not trained here: a user's module, or an ensemble."""

from pathlib import Path

from fusion.data.selection import Selection
from fusion.inference.network_model import NetworkModel
from fusion.io.console import note
from fusion.io.outputs import claimed
from fusion.model.hardware import choose_hardware
from fusion.model.network import Network
from fusion.runs.folder import finish_run, same_run_in, start_run
from fusion.runs.record import Outcome, Record, Run, open_run
from fusion.runs.restoring import signature
from fusion.store.reader import Store
from fusion.training.evaluate import evaluate


def save_as_run(
    network: Network,
    record: Record,
    store: Store,
    folder: Path,
    overwrite: bool,
    members: tuple[Outcome, ...] = (),
) -> Run:
    """Write the run, and score it wherever that is fair.

    Args:
        network: On the CPU, in evaluation mode.
        record: With its identity. Its `source.splits` has validation samples only if the network
            was not trained on them.
        store: The store that the record names.
        folder: The run's folder.
        overwrite: Whether to replace a different run.
        members: The outcomes of an ensemble's members.
    """
    selection = Selection(store, record.recipe.data)
    leaked = selection.leaked(set(record.seen))
    if leaked:
        note(f"It has no test score, since it was trained or validated on {', '.join(leaked[:5])}.")
        record = record.without_split("test")

    with claimed(folder):
        found = same_run_in(folder, record, overwrite)
        if not (found and found.record.outcome):
            steps = sum(one.steps for one in members)
            outcome = Outcome(
                steps=steps,
                best_step=steps,
                seconds=round(sum(one.seconds for one in members), 2),
                parameters=sum(parameter.numel() for parameter in network.parameters()),
                signature=signature(network).tolist(),
                chosen=_chosen(network, record, selection, members),
            )
            start_run(folder, record, keep_checkpoint=False)
            history = [{"step": steps, "seconds": outcome.seconds}]
            finish_run(folder, record, outcome, network.state_dict(), history)

        run = open_run(folder)
        for split in ("val", "test"):
            if record.source.splits[split] and run.scores(split) is None:
                evaluate(run, store, split)
        return run


def _chosen(
    network: Network, record: Record, selection: Selection, members: tuple[Outcome, ...]
) -> dict[str, float]:
    """Thresholds come from the validation samples or, without any, are the members' mean."""
    names = members[0].chosen if members else {}
    samples = record.source.splits["val"]
    if members and not (names and samples):
        return {name: sum(one.chosen[name] for one in members) / len(members) for name in names}
    if not samples:
        return {}
    hardware = choose_hardware("cpu", record.recipe.train.precision)
    model = NetworkModel(network, record.task, hardware)
    (scores,) = model.score(selection, samples)
    return scores.choices()
