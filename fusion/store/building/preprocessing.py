"""Choose, from all the boards' files, the bands and the number type of each modality."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fusion.io.console import note
from fusion.store.bands import match_bands
from fusion.store.building.survey import CaptureFacts, Surveyed, open_capture
from fusion.store.dataset import Camera, some
from fusion.store.preparation import Bands, Preprocessing, SharedReferences
from fusion.store.sampling import is_on_scale
from registry import FusionError


def choose_preprocessing(name: str, camera: Camera, boards: Sequence[Surveyed]) -> Preprocessing:
    """All but the geometry, which is known only once the boards are aligned."""
    facts = [found.captures[name] for found in boards]
    capture = boards[0].board.captures[name]
    bands = _common_bands(facts)
    if lost := sorted(
        {*(capture.reading.bands or range(bands.count))}
        - {*bands.kept, *capture.reading.drop_bands}
    ):
        note(f"{name}: left out bands {some(lost)}, which are marked bad or hold no valid values.")

    references = None
    is_one_pair = len({fact.references for fact in facts}) == 1
    if is_one_pair and facts[0].references and (camera.shares_references or len(facts) > 1):
        references = open_capture(capture, facts[0].band_axis).references

    dtype, divisor = _number_type(facts)
    levels = [fact.level for fact in facts if fact.level] or [0]
    axes = {fact.band_axis for fact in facts}
    portable = {
        "white": None,
        "dark": None,
        "bands": None,
        "drop_bands": (),
        "band_axis": axes.pop() if len(axes) == 1 else None,
        "alpha": "band" if facts[0].alpha_is_band else capture.reading.alpha,
    }
    return Preprocessing.model_validate(
        {
            "reading": capture.reading.model_dump() | portable,
            "bands": bands,
            "references": references and SharedReferences.of(references),
            "is_picture": all(fact.is_picture for fact in facts),
            "from_integers": all(np.dtype(fact.dtype).kind in "iu" for fact in facts),
            "levels": (min(levels), max(levels)),
            "dtype": dtype,
            "divisor": divisor,
            "registered": camera.registered,
            "is_checked": camera.is_checked,
            "file_bands": facts[0].file_bands,
        }
    )


def disagreements(name: str, camera: Camera, boards: Sequence[Surveyed]) -> Iterator[str]:
    """The files of a modality that repeat another, or cannot share a store with the rest."""
    boards = [found for found in boards if name in found.captures]
    if not boards:
        return
    facts = [found.captures[name] for found in boards]
    bands = _common_bands(facts)
    if not bands.kept:
        yield f"No band of {name} is usable on every board."
        return
    usual = np.percentile([fact.level for fact in facts if fact.level] or [0], 50, method="lower")

    first_with: dict[str, Surveyed] = {}
    for found, fact in zip(boards, facts, strict=True):
        board, path = found.board.id, found.board.captures[name].path
        first = first_with.setdefault(fact.fingerprint, found).board
        if first.id != board and not camera.is_shared:
            yield (
                f"Boards {first.id} and {board} have the same {name} pixels "
                f"({first.captures[name].path} and {path}). Remove one, or list it under `exclude`."
            )
        try:
            match_bands(fact.bands, bands, str(path), fact.is_picture)
        except FusionError as error:
            yield f"Board {board}: {error}"
        has_fixed_scale = fact.is_picture and fact.dtype.startswith("uint")
        is_comparable = len(fact.bands.kept) > 1 and fact.level and not has_fixed_scale
        if is_comparable and not is_on_scale(fact.level, usual, usual):
            yield (
                f"Board {board}: {path} has values around {fact.level:.3g}, but other boards' are "
                f"around {usual:.3g}. Check its references and its `reflectance scale factor`."
            )


def _common_bands(facts: Sequence[CaptureFacts]) -> Bands:
    """The bands of the commonest camera mode that are usable on all of its boards."""
    found = [fact.bands for fact in facts]
    counts = Counter(bands.count for bands in found)
    count = max(counts) if all(fact.is_picture for fact in facts) else counts.most_common(1)[0][0]
    alike = [bands for bands in found if bands.count == count]
    named = [bands for bands in alike if bands.wavelengths] or alike
    usual = Counter(named).most_common(1)[0][0]
    everywhere = set.intersection(*({*bands.kept} for bands in alike))
    return usual.without({*usual.kept} - everywhere)


def _number_type(facts: Sequence[CaptureFacts]) -> tuple[str, float]:
    kinds = {(fact.dtype, fact.divisor) for fact in facts}
    dtype, divisor = min(kinds)
    is_calibrated = any(fact.references for fact in facts)
    if len(kinds) == 1 and dtype in ("uint8", "int8", "uint16", "int16") and not is_calibrated:
        return dtype, divisor
    return "float16" if all(fact.suits_float16 for fact in facts) else "float32", 1.0
