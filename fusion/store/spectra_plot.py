"""Draw mean spectra."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fusion.io.outputs import atomic
from registry import FusionError

_FORMATS = (".png", ".svg", ".pdf")


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise FusionError(f"Cannot draw {path}: a plot's name ends in {', '.join(_FORMATS)}.")
    if path.exists():
        raise FusionError(f"{path} exists already. Delete it, or choose another name for the plot.")


def plot_spectra(
    path: Path,
    spectra: Mapping[str, Sequence[float]],
    wavelengths: Sequence[float] | None,
    title: str,
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    lines = [
        axes.plot(
            wavelengths or np.arange(len(spectrum)),
            spectrum,
            linestyle=("-", "--", ":")[index // 10 % 3],
            marker="o" if len(spectrum) < 20 else "",
        )[0]
        for index, spectrum in enumerate(spectra.values())
    ]
    axes.set(xlabel="Wavelength (nm)" if wavelengths else "Band", ylabel="Mean value")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    for text in figure.legend(lines, list(spectra), loc="outside right upper").get_texts():
        text.set_parse_math(False)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=150)
