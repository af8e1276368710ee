"""Find the files that repeat another, or that cannot share a store with the rest."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fusion.io.georeferencing import SAME_GROUND, pixels_apart
from fusion.io.raw import as_ranges
from fusion.store.bands import match_bands
from fusion.store.building.preprocessing import common_bands, spreads_of
from fusion.store.building.survey import Surveyed
from fusion.store.dataset import Camera, Dataset
from registry import FusionError


def disagreements(dataset: Dataset, samples: Sequence[Surveyed]) -> Iterator[str]:
    """A message for each problem that shows only when the `dataset`'s `samples` are compared."""
    for name, camera in dataset.cameras.items():
        opened = [found for found in samples if name in found.captures]
        if not opened:
            continue
        if camera.is_target:
            yield from _mixed_types(name, opened)
        elif not camera.is_shared:
            yield from _repeats(name, opened)
        yield from _band_problems(name, opened)
        if opened[0].board.captures[name].reading.check_values:
            yield from _scale_problems(name, camera, opened)
            yield from _depth_problems(name, opened)
        if camera.registered:
            yield from _ground_problems(name, dataset.frame, opened)


def _mixed_types(name: str, samples: Sequence[Surveyed]) -> Iterator[str]:
    """A picture's whole numbers are kept as they are only if all files have one type."""
    facts = [found.captures[name] for found in samples]
    types = sorted({fact.dtype for fact in facts})
    if len(types) > 1 and any(fact.is_picture for fact in facts):
        yield f"The files of the target {name} hold {' and '.join(types)}. Save all in one type."


def _repeats(name: str, samples: Sequence[Surveyed]) -> Iterator[str]:
    first_with: dict[str, Surveyed] = {}
    for found in samples:
        first, sample = first_with.setdefault(found.captures[name].pixels, found).board, found.board
        if first is not sample:
            yield (
                f"Boards {first.id} and {sample.id} have the same {name} pixels "
                f"({first.captures[name].path} and {sample.captures[name].path}). "
                "Remove one, or list it under `exclude`."
            )


def _band_problems(name: str, samples: Sequence[Surveyed]) -> Iterator[str]:
    """A band goes if the camera or its references fail in it, but not for a damaged file's sake."""
    bands = common_bands([found.captures[name] for found in samples])
    alike = [found.captures[name] for found in samples]
    alike = [facts for facts in alike if facts.bands.count == bands.count]
    usable = Counter(band for facts in alike for band in facts.bands.kept)
    for found in samples:
        facts, path = found.captures[name], found.board.captures[name].path
        lacking = usable.keys() - {*facts.bands.kept} if facts.bands.count == bands.count else ()
        damaged = [b for b in lacking if b in facts.empty_bands or 2 * usable[b] >= len(alike)]
        if damaged:
            yield (
                f"Board {found.board.id}: {path} has no usable values in bands "
                f"{as_ranges(damaged)}, which other samples have. Mend it, list it under "
                f"`exclude`, or leave them out of all with `drop_bands: {as_ranges(damaged)}`."
            )
        elif facts.file_bands != alike[0].file_bands:
            yield (
                f"Board {found.board.id}: the files of {name} have {facts.file_bands} bands, but "
                f"those of other samples have {alike[0].file_bands}. Save them alike."
            )
        elif bands.kept:
            try:
                match_bands(facts.bands, bands, str(path), facts.is_picture)
            except FusionError as error:
                yield f"Board {found.board.id}: {error}"
    if not bands.kept:
        yield f"No band of {name} is usable in every sample."


def _scale_problems(name: str, camera: Camera, samples: Sequence[Surveyed]) -> Iterator[str]:
    spreads = spreads_of([found.captures[name] for found in samples], camera)
    for found in samples:
        facts, paths = found.captures[name], found.board.captures[name].paths
        if len(paths) != len(spreads):
            paths = paths[:1] * len(spreads)
        for path, file, spread in zip(paths, facts.brightness, spreads, strict=False):
            if fault := spread.fault(file, facts.is_8_bit, "the other samples'"):
                yield (
                    f"Board {found.board.id}: {path} {fault}. Check the file, its scale and its "
                    "references, or list it under `exclude`. If it is right, set "
                    f"`check_values: false` for {name}."
                )


def _depth_problems(name: str, samples: Sequence[Surveyed]) -> Iterator[str]:
    """Cameras put 10, 12 or 14 bits into a 16-bit picture, and say nothing of it."""
    facts = [found.captures[name] for found in samples]
    photos = [fact.highest for fact in facts if fact.highest and not fact.georeference]
    depth = max(10, (max(photos, default=0).bit_length() + 1) // 2 * 2)
    # Thermal and depth cameras have 14-bit values that no white belongs to.
    deepest = 14 if all(fact.bands.count >= 3 for fact in facts) else 12
    if len(photos) == len(facts) and depth <= deepest:
        yield (
            f"The {name} pictures have 16 bits, but no value above {max(photos)}, so they would be "
            f"read as nearly black. If the camera has {depth} bits, set "
            f"`divide_by: {2**depth - 1}` for {name} in dataset.yaml. If they are that dark, set "
            "`divide_by: 65535`."
        )


def _ground_problems(name: str, frame: str, samples: Sequence[Surveyed]) -> Iterator[str]:
    for found in samples:
        own, other = found.captures[name], found.captures.get(frame)
        if name == frame or not (other and own.georeference and other.georeference):
            continue
        apart = pixels_apart(other.georeference, other.shape, own.georeference, own.shape)
        if apart > SAME_GROUND and name not in found.board.alignments:
            yield (
                f"Board {found.board.id}: {name} is marked as registered, but by their "
                f"georeferencing it lies {apart:,.0f} pixels from {frame}. Crop both to the same "
                "ground, or leave out `registered`, so that they are aligned."
            )
