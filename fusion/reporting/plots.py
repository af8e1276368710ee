"""The plots of a report, as SVG. Each is narrow enough to read on a phone."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from fusion.reporting.comparisons import Comparison
from fusion.reporting.probes import Probe, Probes
from fusion.reporting.summary import VariantSummary

WIDTH = 4.4
INK, FAINT, ACCENT = "#1c2430", "#5b6675", "#2563b0"
VERDICT_COLOURS = {"better": "#177245", "worse": "#b3261e"}
COLOURS = ("#2563b0", "#d9730d", "#178a6b", "#b5478f", "#7a5cc4", "#8a6d1d", "#3aa0c9", "#5b6675")
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fusion",
    "text.parse_math": False,
    "font.size": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    "axes.labelcolor": FAINT,
    "axes.edgecolor": "#c3cad4",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf1",
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    """An SVG drawing, with the name of its file and its caption."""

    name: str
    title: str
    svg: str


@contextmanager
def styled() -> Iterator[None]:
    """The browser sets the text, so a letter that matplotlib's font lacks does no harm."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        yield


def colours_for(names: Sequence[str]) -> dict[str, str]:
    """A colour for each name, which repeat after eight.

    Args:
        names: The things to tell apart.
    """
    return {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(names)}


def intervals(comparisons: Sequence[Comparison], metric: str) -> Plot:
    """Each comparison's difference, seeds and interval.

    Args:
        comparisons: Those that have a difference.
        metric: The score's name.
    """
    axes = new_axes(0.65 + 0.55 * len(comparisons))
    for row, own in enumerate(comparisons):
        colour = VERDICT_COLOURS.get(own.verdict, FAINT)
        if own.interval:
            axes.plot(own.interval, [row, row], color=colour, linewidth=7, alpha=0.3)
        axes.plot(own.by_seed, [row] * len(own.by_seed), "|", color=colour, markersize=11)
        axes.plot(np.mean(own.by_seed), row, "o", color=colour)
        label = f"{own.variant} − {own.baseline}"
        box = {"color": "white", "pad": 1}
        axes.text(0, row - 0.27, _short(label, 52), transform=axes.get_yaxis_transform(), bbox=box)
    axes.axvline(0, color=INK, linewidth=0.9)
    axes.set(ylim=(len(comparisons) - 0.65, -0.65), yticks=[], xlabel=f"difference in {metric}")
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return as_plot(axes, "intervals", "Differences from the baseline")


def against_cost(
    variants: Sequence[VariantSummary],
    cost: str,
    label: str,
    metric: str,
    colours: Mapping[str, str],
) -> Plot:
    """Each variant's score against what it costs.

    Args:
        variants: The variants, which are numbered in this order.
        cost: The attribute of a variant that is its cost.
        label: That cost's name.
        metric: The score's name.
        colours: Each one's `#rrggbb`.
    """
    axes = new_axes(3)
    for number, variant in enumerate(variants, 1):
        score, *_ = variant.test.values()
        if score and (place := getattr(variant, cost)):
            colour = colours[variant.name]
            axes.errorbar(place, score.mean, score.sd, color=colour, marker="o", markersize=14)
            axes.text(
                place, score.mean, str(number), color="white", size=8, ha="center", va="center"
            )
    low, high = axes.dataLim.intervalx
    if high > 20 * low:
        axes.set_xscale("log")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set(major_formatter=EngFormatter(), minor_formatter=NullFormatter())
    axes.set(xlabel=label, ylabel=metric)
    axes.margins(0.15)
    axes.grid()
    return as_plot(axes, cost, f"Accuracy against {label}")


def curves(
    histories: Mapping[str, Sequence[np.ndarray]], name: str, label: str, colours: Mapping[str, str]
) -> Plot:
    """Each run faintly, and each variant's mean in bold.

    Args:
        histories: By variant, each run's (step, value) rows.
        name: The plot's file name.
        label: The name of the axis of values.
        colours: Each one's `#rrggbb`.
    """
    axes = new_axes(3)
    for variant, runs in histories.items():
        for rows in runs:
            axes.plot(*rows.T, color=colours[variant], linewidth=0.7, alpha=0.3)
        if runs:
            shortest = min(runs, key=lambda rows: rows[-1, 0])[:, 0]
            mean = np.mean([np.interp(shortest, *rows.T) for rows in runs], axis=0)
            axes.plot(shortest, mean, ".-", color=colours[variant], linewidth=1.8)
    axes.set(xlabel="step", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.grid()
    return as_plot(axes, name, label[0].upper() + label[1:])


def against_share(series: Mapping[str, np.ndarray], label: str) -> Plot:
    """A line for each method, through its scores with each share of the training labels.

    Args:
        series: (share, mean, standard deviation) rows by name.
        label: The score's name.
    """
    axes = new_axes(3 + 0.2 * (len(series) // 3))
    for rows, colour in zip(series.values(), cycle(COLOURS)):
        axes.plot(rows[:, 0], rows[:, 1], "o-", color=colour)
        axes.vlines(rows[:, 0], rows[:, 1] - rows[:, 2], rows[:, 1] + rows[:, 2], color=colour)
    shares = sorted({share for rows in series.values() for share in rows[:, 0]})
    axes.set(xscale="log", xlabel="share of the training labels", ylabel=label)
    axes.set_xticks(shares, [f"{100 * share:.3g}%" for share in shares])
    axes.minorticks_off()
    axes.grid()
    if len(series) > 1:
        add_legend(axes, list(series))
    return as_plot(axes, "labels", "The score against the share of labels")


def probe_bars(probes: Probes, chosen: Sequence[Probe], name: str, title: str) -> Plot:
    """All of a run's panels share one scale, so that a small change looks small.

    Args:
        probes: All of a run's probes.
        chosen: Those of this panel.
        name: The plot's file name.
        title: Its caption.
    """
    axes = new_axes(0.7 + 0.27 * len(chosen))
    changes = [probe.score - probes.undisturbed for probe in chosen]
    bars = axes.barh(range(len(chosen)), changes, 0.65, color=ACCENT)
    axes.bar_label(bars, [f"{c:+z.3f}".replace("-", "−") for c in changes], padding=3, size=9)
    labels = [_short(f"{probe.modality} {probe.label or probe.kind}", 24) for probe in chosen]
    axes.set_yticks(range(len(chosen)), labels)
    every = [probe.score - probes.undisturbed for probe in probes.probes]
    low, high = min(*every, -0.01), max(*every, 0)
    room = 0.4 * (high - low)
    axes.set(xlim=(low - room, high + room), xlabel=f"change in {probes.metric}")
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.invert_yaxis()
    axes.axvline(0, color=INK, linewidth=0.9)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    return as_plot(axes, name, title)


def boxes(groups: Mapping[str, np.ndarray], colours: Sequence[str], title: str, label: str) -> Plot:
    """A box for each group, from the top down, with whiskers to the 5th and 95th percentile.

    Args:
        groups: The values of each box, by name.
        colours: Each one's `#rrggbb`.
        title: Its caption.
        label: The name of the axis of values.
    """
    axes = new_axes(0.8 + 0.22 * len(groups))
    drawn = axes.boxplot(
        list(groups.values()),
        orientation="horizontal",
        tick_labels=[_short(name, 24) for name in groups],
        whis=(5, 95),
        widths=0.6,
        showfliers=False,
        patch_artist=True,
        medianprops={"color": INK},
    )
    for box, colour in zip(drawn["boxes"], colours, strict=True):
        box.set(facecolor=colour, edgecolor=colour, alpha=0.6)
    axes.set(xlabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="x")
    axes.invert_yaxis()
    return as_plot(axes, title, title)


def new_axes(height: float) -> Axes:
    """Empty axes of the usual width, this many inches high.

    Args:
        height: In inches.
    """
    return Figure((WIDTH, height), layout="constrained").subplots()


def add_legend(axes: Axes, labels: Sequence[str]) -> None:
    """Name the first lines of a plot, above it.

    Args:
        axes: The plot.
        labels: A name for each line.
    """
    names = [_short(label, 20) for label in labels]
    columns = 3 if max(map(len, names)) < 13 else 2
    lines = axes.lines[: len(names)]
    axes.figure.legend(lines, names, loc="outside upper center", ncols=columns, fontsize=9)


def as_plot(axes: Axes, name: str, title: str) -> Plot:
    """What was drawn on the axes, under a file name and a caption.

    Args:
        axes: What was drawn.
        name: The plot's file name.
        title: Its caption.
    """
    text = io.StringIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return Plot(name, title, text.getvalue())


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
