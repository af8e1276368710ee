"""The plots of one run's page."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from fusion.reporting.plots import COLOURS, FAINT, INK, Plot, add_legend, as_plot, new_axes


def history(series: Mapping[str, np.ndarray], title: str, kept_step: int) -> Plot:
    """Curves of one run.

    Args:
        series: (step, value) rows by name.
        title: What they show.
        kept_step: The step whose weights the run kept.
    """
    axes = new_axes(2.6 + 0.2 * (len(series) // 3))
    for index, rows in enumerate(series.values()):
        dashes = ("-", "--", ":")[index // len(COLOURS) % 3]
        axes.plot(*rows.T, f".{dashes}", color=COLOURS[index % len(COLOURS)])
    axes.axvline(kept_step, color=FAINT, linewidth=0.9, linestyle="--")
    axes.set(xlabel="step")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.grid()
    if len(series) > 1:
        add_legend(axes, list(series))
    return as_plot(axes, title, title)


def spectra(
    groups: Mapping[str, np.ndarray], wavelengths: Sequence[float] | None, name: str, title: str
) -> Plot:
    """The median of each group of spectra, in the band between its quartiles.

    Args:
        groups: (pixels, bands) values by name. Empty ones are left out.
        wavelengths: Each band's, in nm. Without them bands go by number.
        name: The plot's file name.
        title: Its caption.
    """
    axes, labels = new_axes(3), []
    for (label, values), colour in zip(groups.items(), (*COLOURS[:2], INK), strict=False):
        if len(values):
            places = wavelengths or range(values.shape[1])
            low, middle, high = np.percentile(values, [25, 50, 75], axis=0)
            axes.fill_between(places, low, high, color=colour, alpha=0.15, linewidth=0)
            axes.plot(places, middle, color=colour, linewidth=1.3)
            labels.append(label)
    axes.set(xlabel="wavelength, nm" if wavelengths else "band")
    axes.grid()
    add_legend(axes, labels)
    return as_plot(axes, name, title)
