"""The spectra of the classes that a run confuses most."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fusion.data.selection import Selection
from fusion.data.view import nearest
from fusion.reporting import run_plots
from fusion.reporting.plots import Plot

PAIRS = 4
SPECTRA = 300
"""Of each kind of pixel, from each sample."""

Pair = tuple[int, int]
"""A true class, and the class that it was taken for."""


def confused_pairs(confusion: Sequence[Sequence[int]]) -> list[Pair]:
    """The mistakes that take the largest share of their true class, the worst first.

    Args:
        confusion: Counts by true and predicted class.
    """
    counts = np.array(confusion)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    np.fill_diagonal(shares, 0)
    order = np.argsort(-shares, axis=None, kind="stable")[:PAIRS]
    return [divmod(int(place), len(counts)) for place in order if shares.flat[place]]


@dataclass
class ConfusedSpectra:
    """Gathers, sample by sample, the spectra of mistaken pixels and of both classes.

    Args:
        selection: The data of a run.
        pairs: The mistakes to follow.
    """

    selection: Selection
    pairs: Sequence[Pair]
    _found: dict[tuple[str, Pair], list[np.ndarray]] = field(default_factory=dict)

    @property
    def cubes(self) -> list[str]:
        """The run's modalities that have a spectrum."""
        return [name for name, own in self.selection.modalities.items() if not own.is_picture]

    def add(self, sample: str, predicted: np.ndarray, truth: np.ndarray) -> None:
        """Draw some pixels of each kind from one sample.

        Args:
            sample: Its name.
            predicted: The run's class for each pixel.
            truth: The true classes.
        """
        if not (self.cubes and self.pairs):
            return
        view, random = self.selection.view(sample), np.random.default_rng(0)
        window = view.read(slice(0, view.shape[0]), slice(0, view.shape[1]))
        predicted, truth = nearest(predicted, view.shape), nearest(truth, view.shape)
        for true, taken in sorted({*self.pairs, *((c, c) for pair in self.pairs for c in pair)}):
            # A class is shown by its other pixels, so that the mistaken ones stand apart.
            mistaken = [other for own, other in self.pairs if own == true]
            is_chosen = ~np.isin(predicted, mistaken) if true == taken else predicted == taken
            places = np.flatnonzero((truth == true) & is_chosen)
            places = random.choice(places, min(len(places), SPECTRA), replace=False)
            rows, columns = np.unravel_index(places, view.shape)
            for name in self.cubes:
                scale = int(self.selection.modalities[name].scale)
                spectra = window.values[name][rows * scale, columns * scale].astype(np.float32)
                self._found.setdefault((name, (true, taken)), []).append(spectra * view.gains[name])

    def plots(self, classes: Sequence[str]) -> Iterator[Plot]:
        """A plot for each mistake and cube.

        Args:
            classes: The names of the classes.
        """
        for number, (true, taken) in enumerate(self.pairs, 1):
            labels = {
                (true, true): classes[true],
                (taken, taken): classes[taken],
                (true, taken): "the mistaken pixels",
            }
            for name in self.cubes:
                groups = {
                    label: np.concatenate(self._found[name, pair])
                    for pair, label in labels.items()
                    if (name, pair) in self._found
                }
                if len(groups.get(labels[true, taken], ())):
                    title = f"{classes[true]} taken for {classes[taken]}, in {name}"
                    wavelengths = self.selection.modalities[name].wavelengths
                    yield run_plots.spectra(groups, wavelengths, f"spectra-{number}", title)
