"""A scene straight from new files, treated as a store's own files were."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import numpy as np

from fusion.alignment.geometry import edge_to_edge
from fusion.alignment.transform import Transform
from fusion.io.console import note
from fusion.io.locations import Location
from fusion.io.parallel import in_parallel
from fusion.io.raster import Raster, open_raster
from fusion.store.bands import with_bands
from fusion.store.layers import MENDABLE, Layer
from fusion.store.pairing import lie_together, read_alignment, resolution_ratio, search
from fusion.store.preparation import Preparation, Preprocessing
from fusion.store.sampling import is_on_scale, level_of, sample_pixels
from fusion.store.scene import Window
from registry import FusionError, unknown

Inputs = Mapping[str, str | Path | np.ndarray]

_EXTRAS = ("white", "dark", "alignment")
_BRIGHTER = 8
"""How many times the brightest training board a file may be: less than from 12 bits to 16."""


@dataclass(frozen=True)
class FileScene:
    """A `Scene`. `transforms` map each raster's pixel centres to the grid's."""

    shape: tuple[int, int]
    gains: Mapping[str, float]
    transforms: Mapping[str, Transform]
    layers: Mapping[str, Layer]

    @property
    def rasters(self) -> dict[str, Raster]:
        return {name: layer.raster for name, layer in self.layers.items()}

    def read(self, rows: slice, columns: slice) -> Window:
        parts = {name: layer.read(rows, columns) for name, layer in self.layers.items()}
        return Window(
            values={name: values for name, (values, _) in parts.items()},
            valid=reduce(np.logical_and, (valid for _, valid in parts.values())),
        )


def open_scene(
    inputs: Inputs, preparation: Preparation, grid: str | None = None, device: str = "cpu"
) -> FileScene:
    """Open files, or (lines, samples, bands) arrays, given by modality.

    The scene lies on the frame's grid. Without the frame's file, that is the first given picture
    at the frame's usual resolution. With `grid` naming another modality, the scene is that
    modality alone, as it is.

    Beside `NAME`, the inputs may hold a scan's own references as `NAME.white` and `NAME.dark`,
    and a known alignment as `NAME.alignment` (an alignment.json).
    """
    frame, treatments = preparation.frame, preparation.modalities
    names = _given(inputs, preparation, grid)
    opened = in_parallel(lambda name: _open(name, inputs, treatments[name]), names)
    found = dict(zip(names, opened, strict=True))
    _check_not_swapped(found, preparation)
    rasters = {name: _conformed(raster, treatments[name]) for name, raster in found.items()}

    anchor = frame if frame in rasters else names[0]
    shape = rasters[anchor].shape[:2]
    transforms = {anchor: Transform.of(np.eye(3))}
    if anchor not in (frame, grid):
        across, down = treatments[anchor].ratio
        shape = max(1, round(shape[0] / down)), max(1, round(shape[1] / across))
        transforms[anchor] = Transform.of(edge_to_edge(rasters[anchor].shape, shape))
    for name in names:
        if name != anchor:
            to_anchor = _place(name, anchor, rasters, inputs, preparation)
            transforms[name] = to_anchor.then(transforms[anchor])

    return FileScene(
        shape=shape,
        gains={name: 1 / treatments[name].divisor for name in names},
        transforms=transforms,
        layers={
            name: Layer(raster, treatments[name])
            if name in (frame, grid)
            else Layer(raster, treatments[name], transforms[name], shape, device)
            for name, raster in rasters.items()
        },
    )


def _given(inputs: Inputs, preparation: Preparation, grid: str | None) -> list[str]:
    for key in inputs:
        name, dot, extra = key.partition(".")
        if name not in preparation.modalities:
            raise unknown("modality", name, preparation.modalities)
        if dot and extra not in _EXTRAS:
            raise unknown("input", key, [f"{name}.{extra}" for extra in _EXTRAS])
    wanted = list(preparation.modalities) if grid in (None, preparation.frame) else [str(grid)]
    if not (names := [name for name in wanted if name in inputs]):
        raise FusionError(f"No file is given for {' or '.join(wanted)}. Add {wanted[0]}=FILE.")
    return names


def _open(name: str, inputs: Inputs, treatment: Preprocessing) -> Raster:
    own = {
        key: Path(str(inputs[f"{name}.{key}"])) for key in _EXTRAS[:2] if f"{name}.{key}" in inputs
    }
    reading = treatment.reading.model_copy(update=own)
    source: str | Location | np.ndarray = inputs[name]
    raster = open_raster(source, reading, bands=treatment.bands.count)
    if isinstance(source, np.ndarray):
        raster = replace(raster, raw=replace(raster.raw, name=f"The {name} array"))

    # JPEG files often hold a grey picture as three equal channels.
    pixels = raster.pixels()
    if pixels is not None and treatment.bands.count == 1 < pixels.shape[2] and _is_grey(pixels):
        raw = replace(raster.raw, values=np.ascontiguousarray(pixels[..., 1:2]))
        return replace(raster, raw=raw, kept=(0,))

    # A divisor and references turn counts into reflectance, which floats are already.
    if treatment.from_integers and raster.raw.values.dtype.kind == "f":
        return replace(raster, divisor=raster.raw.divisor)
    if (
        treatment.references
        and not raster.references
        and raster.raw.is_picture == treatment.is_picture
    ):
        shared = treatment.references.unpacked()
        return open_raster(source, reading, references=shared, bands=treatment.bands.count)
    return raster


def _is_grey(pixels: np.ndarray) -> bool:
    return bool(np.ptp(pixels[::4, ::4], axis=2).mean() < 2)


def _check_not_swapped(rasters: Mapping[str, Raster], preparation: Preparation) -> None:
    counts = {name: treatment.bands.count for name, treatment in preparation.modalities.items()}
    for name, raster in rasters.items():
        count = raster.raw.values.shape[2]
        fits = [other for other in counts if counts[other] == count]
        if fits and name not in fits and (count <= 3) != (counts[name] <= 3):
            raise FusionError(
                f"{raster.name} is given as {name}, but its {count} bands are those of {fits[0]}. "
                f"Are the two swapped? Give it as {fits[0]}=."
            )


def _conformed(raster: Raster, treatment: Preprocessing) -> Raster:
    conformed = with_bands(raster, treatment.bands)
    if raster.raw.is_picture and treatment.is_picture:
        return conformed

    pixels = sample_pixels(with_bands(replace(raster, clip=None), treatment.bands))
    if np.isnan(pixels).mean(axis=1).min() > MENDABLE:
        raise FusionError(f"{raster.name} has no valid values in too many of the needed bands.")
    level, (low, high) = level_of(pixels), treatment.levels
    is_blank = level == 0 and not raster.references
    if not is_blank and not is_on_scale(level, low, high, _BRIGHTER):
        cause = (
            "raw counts, or reflectance on another scale" if level > high else "on another scale"
        )
        raise FusionError(
            f"{raster.name} has values around {level:.3g}, but the training files' were around "
            f"{low:.3g} to {high:.3g}, so these are {cause}. Give files that are calibrated alike: "
            "keep the WHITEREF_ and DARKREF_ files beside a raw scan, give them as NAME.white= and "
            "NAME.dark=, or set `reflectance scale factor` in the header."
        )
    return conformed


def _place(
    name: str, anchor: str, rasters: Mapping[str, Raster], inputs: Inputs, preparation: Preparation
) -> Transform:
    moving, fixed = rasters[name], rasters[anchor]
    treatment, base = preparation.modalities[name], preparation.modalities[anchor]
    on_frame = anchor == preparation.frame
    if on_frame and (known := inputs.get(f"{name}.alignment")) is not None:
        alignment = read_alignment(Path(str(known)))
        alignment.check_fits(moving.shape, fixed.shape, moving.name)
        return alignment.transform

    is_registered = treatment.registered and (on_frame or base.registered)
    if is_registered and (not treatment.is_checked or lie_together(moving, fixed)):
        transform = Transform.of(edge_to_edge(moving.shape, fixed.shape))
    else:
        alignment = search(moving, fixed, treatment.rig if on_frame else None)
        if not alignment.ok and is_registered and moving.shape[:2] == fixed.shape[:2]:
            # As with a blank template. If the two do lie apart, that shows as defects.
            note(f"{moving.name} differs widely from {fixed.name}, and is compared as it lies.")
            return Transform.of(np.eye(3))
        if not alignment.ok:
            raise FusionError(
                f"{moving.name} could not be aligned to {fixed.name}: "
                f"{alignment.reason.rstrip('.')}. Check that both show the same board, or give "
                f"a known alignment as {name}.alignment=alignment.json."
            )
        transform = alignment.transform

    # Two modalities with the same bands can be told apart only by which is the finer.
    usual = np.log(np.divide(treatment.ratio, base.ratio)).mean()
    measured = np.log(resolution_ratio(transform.homography, moving.shape)).mean()
    if treatment.channels == base.channels and abs(usual) > 0.2 and measured / usual < -0.5:
        raise FusionError(
            f"{name} had {np.exp(usual):.2g} pixels for each of {anchor} in training, but here it "
            f"has {np.exp(measured):.2g}. Are {moving.name} and {fixed.name} swapped?"
        )
    return transform
