"""Choose, from all the samples' files, the bands and the number type of each modality."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fusion.io.console import note
from fusion.io.raw import as_ranges
from fusion.store.brightness import Spread
from fusion.store.building.captures import CaptureFacts, open_capture
from fusion.store.building.survey import Surveyed
from fusion.store.dataset import Camera, Capture
from fusion.store.preparation import Bands, Preprocessing, SharedReferences


def choose_preprocessing(name: str, camera: Camera, samples: Sequence[Surveyed]) -> Preprocessing:
    """All but the geometry, which is known only once the samples are aligned.

    Args:
        name: The modality.
        camera: What the dataset says of it.
        samples: Every sample, surveyed.
    """
    facts = [found.captures[name] for found in samples]
    capture = samples[0].board.captures[name]
    reading, bands = capture.reading, common_bands(facts)
    if lost := {*(reading.bands or range(bands.count))} - {*bands.kept, *reading.drop_bands}:
        note(
            f"{name}: left out bands {as_ranges(lost)}, which are marked bad, hold no valid "
            "values, or have a white reference within the noise."
        )

    dtype, divisor = _number_type(facts)
    if camera.is_target and dtype == "float16":
        dtype = "float32"
    levels = [one.level for fact in facts for one in fact.brightness if one.level] or [0]
    axes = {fact.band_axis for fact in facts}
    portable = {
        "white": None,
        "dark": None,
        "bands": None,
        "drop_bands": (),
        "band_axis": axes.pop() if len(axes) == 1 else None,
        "alpha": "band" if facts[0].has_last_band and bands.count in (2, 4) else reading.alpha,
    }
    shared, own = _references(capture, camera, facts)
    return Preprocessing.model_validate(
        {
            "reading": reading.model_dump() | portable,
            "bands": bands,
            "references": shared,
            "own_references": own,
            "is_picture": all(fact.is_picture for fact in facts),
            "from_integers": all(np.dtype(fact.dtype).kind in "iu" for fact in facts),
            "levels": (min(levels), max(levels)),
            "spreads": spreads_of(facts, camera),
            "replaces_stated_scale": any(fact.states_scale for fact in facts),
            "dtype": dtype,
            "divisor": divisor,
            "registered": camera.registered,
            "is_checked": camera.is_checked,
            "file_bands": facts[0].file_bands,
        }
    )


def spreads_of(facts: Sequence[CaptureFacts], camera: Camera) -> list[Spread]:
    """How each of a modality's stacked files looks, over the samples' `facts`.

    A `camera` that gives templates may give blank ones: the design has nothing in that place.
    """
    spreads = map(Spread.of, zip(*(fact.brightness for fact in facts), strict=False))
    is_template = camera.is_checked
    return [one.model_copy(update={"has_blank": one.has_blank or is_template}) for one in spreads]


def common_bands(facts: Sequence[CaptureFacts]) -> Bands:
    """The bands of the commonest camera mode among the `facts` that are usable in all its files."""
    found = [fact.bands for fact in facts]
    counts = Counter(bands.count for bands in found)
    count = max(counts) if all(fact.is_picture for fact in facts) else counts.most_common(1)[0][0]
    alike = [bands for bands in found if bands.count == count]
    named = [bands for bands in alike if bands.wavelengths] or alike
    usual = Counter(named).most_common(1)[0][0]
    everywhere = set.intersection(*({*bands.kept} for bands in alike))
    return usual.without({*usual.kept} - everywhere)


def _references(
    capture: Capture, camera: Camera, facts: Sequence[CaptureFacts]
) -> tuple[SharedReferences | None, list[str]]:
    """The references that serve all scans, and the kinds of which each scan has its own."""
    kinds = [kind for kind in ("white", "dark") if all(kind in fact.references for fact in facts)]
    is_for_all = (camera.shares_references or len(facts) > 1) and not capture.stacked
    shared = [k for k in kinds if is_for_all and len({fact.references[k] for fact in facts}) == 1]
    references = open_capture(capture, facts[0].band_axis).references if shared else None
    own = [kind for kind in kinds if kind not in shared]
    return SharedReferences.of(references) if references else None, own


def _number_type(facts: Sequence[CaptureFacts]) -> tuple[str, float]:
    (dtype, divisor), *others = {(fact.dtype, fact.divisor) for fact in facts}
    if not others and dtype in ("uint8", "int8", "uint16", "int16") and divisor:
        return dtype, divisor
    return "float16" if all(fact.suits_float16 for fact in facts) else "float32", 1.0
