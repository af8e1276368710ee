"""Whether a store's modalities are those that a run was trained on."""

from collections.abc import Collection

import numpy as np

from fusion.data.selection import Selection
from fusion.runs.record import Run
from registry import FusionError

WAVELENGTH_TOLERANCE = 1.0


def check_inputs(run: Run, selection: Selection, without: Collection[str] = ()) -> None:
    """Refuse other bands, or values of another order of magnitude.

    Args:
        run: A trained run.
        selection: What it is about to be shown.
        without: Modalities that it will not be shown.
    """
    for name, trained in run.record.modalities.items():
        if name in without:
            continue
        given = selection.modalities.get(name)
        same = given is not None and given.channels == trained.channels
        if same and given and given.wavelengths and trained.wavelengths:
            same = np.allclose(given.wavelengths, trained.wavelengths, 0, WAVELENGTH_TOLERANCE)
        if not same:
            raise FusionError(
                f"{selection.store.path} has no {name!r} with the {trained.channels} bands that "
                "the run was trained on. `fusion predict` resamples another camera's files."
            )
        low, high = run.record.preparation.modalities[name].levels
        least, most = selection.store.preparation.modalities[name].levels
        if least > 10 * high or most < low / 10:
            raise FusionError(
                f"Values of {name!r} are about {most:.3g} in {selection.store.path}, but were "
                f"about {high:.3g} in training. Prepare both with the same scale and calibration."
            )
