"""The result of `fusion bands`, and its plots, table and page."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from pydantic import BaseModel

from fusion.band_selection.curve import Method, Point
from fusion.band_selection.pixels import Pixels
from fusion.reporting import plots
from fusion.reporting.formats import FORMATS, Cell, Table, as_csv
from fusion.reporting.templates import template
from fusion.store.reader import Store

COLOURS = {"chosen": plots.ACCENT, "evenly spaced": plots.COLOURS[1], "whole cube": plots.FAINT}


class BandSummary(BaseModel):
    """What `fusion.bands` returns, and writes to summary.json.

    Attributes:
        bands: The chosen band numbers, counted from 0. Of filters, their middle bands.
        wavelengths: Those bands' wavelengths in nm, if the cube has any.
        filters: The shortest and longest wavelength of each filter, if filters were asked.
        store: The store's file name.
        modality: The cube.
        others: The store's other modalities.
        simulated: Whether the store is simulated.
        split: Where the scores were measured.
        fitted_pixels: How many training pixels each classifier was fitted to.
        scored_pixels: How many pixels of `split` it was scored on.
        points: The scores of each choice of bands.
    """

    format_version: int = 1
    bands: list[int]
    wavelengths: list[float] | None
    filters: list[tuple[float, float]] | None
    store: str
    modality: str
    others: tuple[str, ...]
    simulated: bool
    split: str
    fitted_pixels: int
    scored_pixels: int
    points: list[Point]

    def names(self) -> list[str]:
        """Each chosen band or filter, as people would write it."""
        if self.filters:
            return [f"{low:.0f}–{high:.0f} nm" for low, high in self.filters]
        if self.wavelengths:
            return [
                f"{b} ({nm:.0f} nm)" for b, nm in zip(self.bands, self.wavelengths, strict=True)
            ]
        return [str(band) for band in self.bands]

    def point(self, method: Method) -> Point:
        """The scores of the cube alone, with the number of bands that was asked for.

        Args:
            method: chosen, evenly spaced or whole cube.
        """
        alone = [own for own in self.points if own.method == method and not own.with_others]
        return next((own for own in alone if len(own.bands) == len(self.bands)), alone[0])

    def finding(self) -> str:
        """One sentence on how the choice compares."""
        chosen, evenly = self.point("chosen"), self.point("evenly spaced")
        low, high = chosen.gain_interval or (0, 0)
        gain = "better" if low > 0 else "worse" if high < 0 else "not distinguishable"
        if chosen.gain_interval is None:
            gain = "too few samples to compare"
        return (
            f"{chosen.accuracy:.3f} on {'simulated ' * self.simulated}{self.split} pixels, against "
            f"{evenly.accuracy:.3f} evenly spaced ({gain}) and "
            f"{self.point('whole cube').accuracy:.3f} with the whole cube"
        )


def write_page(path: Path, summary: BandSummary, train: Pixels, store: Store) -> None:
    """Write the page, and beside it accuracy.svg and accuracy.csv.

    Args:
        path: The page's file.
        summary: The result.
        train: Training pixels, for the classes' mean spectra.
        store: Their store.
    """
    table = _table(summary)
    with plots.styled():
        drawn = [_accuracy(summary), _spectra(summary, train, store)]
    path.with_name("accuracy.svg").write_text(drawn[0].svg, "utf-8")
    path.with_name("accuracy.csv").write_text(as_csv(table), "utf-8")
    page = template(Path(__file__).with_name("bands.html")).render(
        summary=summary, table=table, plots=drawn, formats=FORMATS, version=version("pcb-fusion")
    )
    path.write_text(page, "utf-8")


def _table(summary: BandSummary) -> Table:
    def rows() -> Iterator[list[Cell]]:
        for own in summary.points:
            inputs = " + ".join([summary.modality, *summary.others * own.with_others])
            low, high = own.gain_interval or (None, None)
            scores = [own.accuracy, own.average_accuracy, own.miou]
            yield [inputs, own.method, len(own.bands), *scores, low, high]

    header = ["inputs", "bands", "count", "accuracy", "average accuracy", "mIoU"]
    note = "The gain is in accuracy over as many evenly spaced bands, as a 95% interval."
    title = f"Scores on {summary.split} pixels"
    return Table("accuracy", title, [*header, "gain from", "gain to"], list(rows()), note=note)


def _accuracy(summary: BandSummary) -> plots.Plot:
    axes = Figure((plots.WIDTH, 3.5), layout="constrained").subplots()
    for with_others in dict.fromkeys(own.with_others for own in summary.points):
        for method, colour in COLOURS.items():
            own = [p for p in summary.points if (p.method, p.with_others) == (method, with_others)]
            label = " + ".join([method, *summary.others * with_others])
            style: Any = {
                "color": colour,
                "linestyle": "--" if with_others else "-",
                "label": label,
            }
            if method == "whole cube":
                axes.axhline(own[0].accuracy, linewidth=1, **style)
            else:
                counts = [len(point.bands) for point in own]
                axes.plot(counts, [point.accuracy for point in own], marker="o", **style)
                axes.set_xticks(counts)
    axes.set(xlabel="filters" if summary.filters else "bands", ylabel=f"{summary.split} accuracy")
    axes.grid(axis="y")
    axes.figure.legend(loc="outside upper center", ncols=2, fontsize=8, handlelength=3.5)
    return plots.as_plot(axes, "accuracy", "Accuracy against the number of bands")


def _spectra(summary: BandSummary, train: Pixels, store: Store) -> plots.Plot:
    cube = store.modalities[summary.modality]
    places = np.array(cube.wavelengths or range(cube.channels))
    values = train.values[cube.name] / store.preparation.modalities[cube.name].divisor
    axes = Figure((plots.WIDTH, 3.5), layout="constrained").subplots()
    for class_ in np.unique(train.labels):
        axes.plot(places, values[train.labels == class_].mean(0), color=plots.FAINT, linewidth=0.6)
    for low, high in summary.filters or ():
        axes.axvspan(low, high, color=plots.ACCENT, alpha=0.2, linewidth=0)
    for band in summary.bands:
        axes.axvline(places[band], color=plots.ACCENT, linewidth=1)
    axes.set(xlabel="wavelength (nm)" if cube.wavelengths else "band", ylabel="mean value")
    return plots.as_plot(axes, "spectra", "The choice, over each class's mean spectrum")
