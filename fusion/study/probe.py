"""`fusion probe`: what a trained run's score owes to each input, with no retraining."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fusion.data.selection import Selection
from fusion.inference.restoring import restore
from fusion.io.console import progress
from fusion.io.outputs import write_text
from fusion.reporting.probes import PROBES, Probe, Probes, Trial
from fusion.runs.record import Run, open_run
from fusion.store.reader import Store
from fusion.study import disturbances
from fusion.study.disturbances import Disturbance, Disturbed
from fusion.training.evaluate import selection_for
from fusion.training.scoring import score_boards
from registry import Modality, load_plugin

SHIFTS = (1, 2, 4, 8)
NOISE_LEVELS = (0.1, 0.3, 1.0)
"""In standard deviations of each channel over the training boards."""
BAND_RANGES = 8
SAMPLED_BOARDS = 64
SAMPLED_SPECTRA = 20_000


def probe(
    run: str | Path | Run,
    data: str | Path | Store | None = None,
    split: str = "test",
    *,
    plugins: Sequence[str | Path] = (),
) -> Probes:
    """Score a run with each input spoilt in turn, and write RUN/probes.json."""
    load_plugin(*plugins)
    run = open_run(run)
    labeller, selection = restore(run), selection_for(run, data, split)
    boards = selection.boards(split)

    def score(modality: str, disturb: Disturbance) -> float:
        (scores,) = score_boards(
            labeller,
            selection,
            boards,
            view_of=lambda board: Disturbed(selection.view(board), board, modality, disturb),
        )
        return getattr(scores, labeller.task.headline)

    engine = labeller.engine
    trials = [
        trial
        for name, modality in selection.modalities.items()
        for trial in _trials(modality, engine.mean(name), engine.variance(name), selection, boards)
    ]
    with progress() as bar:
        probes = [
            Probe(**dict(trial), score=score(trial.modality, disturb))
            for trial, disturb in bar.track(trials, description="Probing")
        ]
    result = Probes(
        run=run.record.identity,
        store_fingerprint=selection.store.fingerprint,
        split=split,
        metric=labeller.task.headline_name,
        undisturbed=score(next(iter(selection.modalities)), lambda _, values: values),
        probes=probes,
    )
    write_text(run.folder / PROBES, result.model_dump_json(indent=1))
    return result


def _trials(
    modality: Modality,
    mean: np.ndarray,
    variance: np.ndarray,
    selection: Selection,
    boards: Sequence[str],
) -> Iterator[tuple[Trial, Disturbance]]:
    name = modality.name
    if len(selection.modalities) > 1:
        yield Trial(kind="removed", modality=name), disturbances.removed
        if len(boards) > 1:
            # Half the list away, since neighbours are often two sides of one board.
            others = dict(zip(boards, np.roll(boards, len(boards) // 2).tolist(), strict=True))
            swap = disturbances.shuffled(lambda board: selection.view(others[board]))
            yield Trial(kind="shuffled", modality=name), swap
    if name != selection.grid:
        for pixels in SHIFTS:
            trial = Trial(kind="shifted", modality=name, amount=pixels, label=f"{pixels} px")
            yield trial, disturbances.shifted(pixels)

    for level in NOISE_LEVELS:
        trial = Trial(kind="noise", modality=name, amount=level, label=f"{level:g} SD")
        yield trial, disturbances.noisy(level * np.sqrt(variance))

    if not modality.is_picture:
        spectra = _training_spectra(selection, modality)
        for bands in np.array_split(range(modality.channels), min(BAND_RANGES, modality.channels)):
            first, last = int(bands[0]), int(bands[-1])
            label = f"bands {first}–{last}"
            if modality.wavelengths:
                label = f"{modality.wavelengths[first]:.0f}–{modality.wavelengths[last]:.0f} nm"
            trial = Trial(kind="masked", modality=name, amount=first, label=label)
            yield trial, disturbances.masked(slice(first, last + 1), mean)
            if len(spectra) > modality.channels:
                trial = trial.model_copy(update={"kind": "rebuilt"})
                yield trial, disturbances.rebuilt(slice(first, last + 1), spectra)


def _training_spectra(selection: Selection, modality: Modality) -> np.ndarray:
    """Real values of valid pixels, from rows that are spread over the training boards."""
    boards, found = selection.splits["train"][:SAMPLED_BOARDS], [np.empty((0, modality.channels))]
    for view in map(selection.view, boards):
        height, width = view.shape
        step = max(height * width * len(boards) // SAMPLED_SPECTRA, 1)
        for row in range(min(step, height) // 2, height, step):
            window = view.read(slice(row, row + 1), slice(0, width))
            values = window.values[modality.name][0, :: int(modality.scale)]
            found.append(values[window.valid[0]].astype(float) * view.gains[modality.name])
    return np.concatenate(found)
