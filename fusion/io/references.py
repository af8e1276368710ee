"""Find the white and dark references that belong to a scan."""

from collections.abc import Sequence

import numpy as np

from fusion.io import envi
from fusion.io.calibration import References, check_fit, read_references
from fusion.io.formats import REFERENCE_PREFIXES, files_of
from fusion.io.locations import Location, entries, folder_of
from fusion.io.raw import Reading, as_ranges
from registry import FusionError, RawCube


def references_for(
    raw: RawCube,
    source: Location | np.ndarray,
    reading: Reading,
    shared: References | None = None,
    needed: Sequence[str] = (),
) -> References | None:
    """What calibrates a scan, if anything does. References that cannot be right are refused.

    Args:
        raw: The scan's values.
        source: Its file, or the array that it came from.
        reading: The user's options.
        shared: A run's references, which a cube that is reflectance already does not get.
        needed: The references, `white` or `dark`, that a scan with any must have of its own.
    """
    path = None if isinstance(source, np.ndarray) else source
    white, dark = reference_files(path, reading, has_shared=shared is not None)
    if shared and shared.are_needless_for(raw):
        shared = None
    if shared and not (white and dark):
        check_fit(shared.dark.shape, raw, "The reference that was used in training")
    references = read_references(raw, white, dark, reading, shared) if white or dark else shared
    if references is None:
        return None

    if lacking := [kind for kind in needed if not {"white": white, "dark": dark}[kind]]:
        raise FusionError(
            f"{raw.name} holds raw counts and has no {lacking[0]} reference, while each training "
            f"scan had its own. Give it as NAME.{lacking[0]}=FILE, or keep it beside the scan."
        )
    if references.are_needless_for(raw):
        raise FusionError(
            f"{raw.name} is reflectance already, and {white or dark} would calibrate it twice. "
            "Give the raw scan, or leave out the references (`calibrate: false` in dataset.yaml)."
        )
    in_use = {*(reading.bands or range(raw.values.shape[2]))} - {*reading.drop_bands}
    if saturated := sorted(in_use.intersection(references.saturated)):
        otherwise = f", or leave them out with `drop_bands: {as_ranges(saturated)}` in dataset.yaml"
        raise FusionError(
            f"The white reference {white} is saturated in {len(saturated)} of {len(in_use)} bands, "
            "so reflectance would come out too high. Record it with a shorter exposure"
            f"{otherwise * (len(saturated) < len(in_use))}."
        )
    return references.for_scan(raw)


def reference_files(
    path: Location | None, reading: Reading, has_shared: bool = False
) -> tuple[Location | None, Location | None]:
    """The white and the dark reference. Each is the one given, or else the one beside the scan.

    Args:
        path: The scan, or None for an array.
        reading: The user's options.
        has_shared: Whether a run has references that can stand in for a missing one.
    """
    if not reading.calibrate:
        return None, None
    white: Location | None = reading.white
    dark: Location | None = reading.dark
    header = None if path is None or (white and dark) else _header_of(path)
    if header is None or header.name.upper().startswith(REFERENCE_PREFIXES):
        return white, dark

    is_named = white or dark
    white, dark = white or _beside(header, "WHITEREF_"), dark or _beside(header, "DARKREF_")
    if (white is None) != (dark is None) and not (is_named or has_shared):
        missing = "WHITEREF_" if white is None else "DARKREF_"
        raise FusionError(
            f"{header} has {white or dark} beside it, but no {missing}{header.name}. Copy that "
            "too, or in dataset.yaml give `white:` and `dark:`, or `calibrate: false`."
        )
    return white, dark


def _header_of(path: Location) -> Location | None:
    if path.suffix.lower() in envi.NEVER_DATA:
        return path if envi.is_header(path) else None
    first = files_of(path)[0]
    return first if envi.is_header(first) else None


def _beside(header: Location, prefix: str) -> Location | None:
    if (own := folder_of(header) / (prefix + header.name)).is_file():
        return own
    found = [entry for entry in entries(folder_of(header), prefix) if envi.is_header(entry)]
    if not found:
        return None
    stated = envi.read_header(header)
    if stated.dtype.kind == "f" or stated.divisor != 1 or stated.shape[2] == 1:
        return None  # A mask or a finished result, saved into the capture's folder.

    if len(found) > 1:
        found = [entry for entry in found if entry.name.upper() == own.name.upper()] or found
    if len(found) > 1:
        raise FusionError(
            f"{header} has several {prefix} files beside it, and none is {own.name}. "
            "Rename the right one, or give `white:` and `dark:` in dataset.yaml."
        )
    return found[0]
