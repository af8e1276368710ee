"""Describe a cube, image, dataset or store."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from fusion.alignment.geometry import edge_to_edge
from fusion.alignment.labels import warp_labels
from fusion.alignment.transform import Transform
from fusion.io.formats import options_of
from fusion.io.labels import read_labels
from fusion.io.parallel import in_parallel
from fusion.io.raster import Raster, Reading, open_raster, strips
from fusion.store.building.contents import make_manifest
from fusion.store.building.journal import Journal
from fusion.store.building.plan import Plan, make_plan
from fusion.store.container import is_store
from fusion.store.descriptions import (
    BoardDescription,
    ClassDescription,
    DatasetDescription,
    ModalityDescription,
    RasterDescription,
)
from fusion.store.files import FileScene
from fusion.store.layers import Layer
from fusion.store.manifest import Manifest
from fusion.store.reader import Store
from fusion.store.scene import Scene
from fusion.store.sources.layouts import find_dataset
from fusion.store.spectra_plot import check_plot_path, plot_spectra
from fusion.store.statistics import absent_classes, class_pixels, mean_spectra, scene_pixels
from registry import UNLABELLED, FusionError

_USES = {
    "plot": "It draws the spectra of a cube, dataset or store.",
    "band_axis": "It is for one .npy, .mat, HDF5 or TIFF file. dataset.yaml has `band_axis:`.",
    "variable": "It is for one .mat, .npz, HDF5 or netCDF file. dataset.yaml has `variable:`.",
}


def describe(
    path: str | Path, plot: str | Path | None = None, reading: Reading | None = None
) -> RasterDescription | DatasetDescription:
    """Say what a file or folder holds.

    Args:
        path: A cube, image, dataset or store.
        plot: A picture file for the mean spectrum: of each class, for a dataset or store.
        reading: Options for a cube or image.
    """
    given = reading.model_fields_set if reading else set()
    path, plot = Path(path), None if plot is None else Path(plot)
    if plot:
        check_plot_path(plot)

    source: Store | Plan
    if path.suffix.lower() in (".h5", ".hdf5") and is_store(path):
        refuse_options(given, f"{path} is a store")
        source = Store(path)
    elif dataset := find_dataset(path):
        refuse_options(given, f"{path} is a dataset")
        source = make_plan(dataset, Journal())
    else:
        refuse_options(given - {*options_of(path)}, f"{path} says where its values are")
        return _describe_raster(open_raster(path, reading), plot)

    manifest = source.manifest if isinstance(source, Store) else make_manifest(source, [])
    spectra = _plot_classes(source, manifest, plot) if plot else {}
    return _describe_boards(path, manifest, isinstance(source, Store), spectra)


def refuse_options(options: Iterable[str], cause: str) -> None:
    """Refuse `options` of `inspect` that cannot apply, for the given `cause`."""
    for option in sorted(options):
        raise FusionError(f"{cause}, so --{option.replace('_', '-')} cannot apply. {_USES[option]}")


def _describe_raster(raster: Raster, plot: Path | None) -> RasterDescription:
    lines, samples, bands = raster.shape

    def summarise(rows: slice) -> tuple[float, float, np.ndarray, np.ndarray]:
        values = raster.read(rows).reshape(-1, bands)
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        counts = np.full(bands, len(values))
        if (missing := np.isnan(values)).any():
            values[missing] = 0
            counts -= missing.sum(axis=0)
        return low, high, np.einsum("pb->b", values, dtype=float), counts

    parts = in_parallel(summarise, list(strips(lines, samples * bands, 1 << 20)))
    lows, highs, totals, counts = (np.array(part) for part in zip(*parts, strict=True))
    total, count = totals.sum(axis=0), counts.sum(axis=0)
    if plot:
        spectrum = total / np.where(count, count, np.nan)
        plot_spectra(plot, {"all pixels": spectrum}, raster.wavelengths, Path(raster.name).name)

    raw = raster.raw
    return RasterDescription(
        kind="image" if raw.is_picture else "cube",
        path=raster.name,
        lines=lines,
        samples=samples,
        bands=raw.values.shape[2],
        wavelengths=raw.wavelengths,
        unused_bands=tuple(sorted({*range(raw.values.shape[2])} - {*raster.kept})),
        dtype=raw.values.dtype.name,
        calibrated=raster.references is not None,
        georeference=raw.georeference,
        divided_by=1 if raster.references else raster.divisor,
        min=np.nanmin(lows) if count.any() else None,
        max=np.nanmax(highs) if count.any() else None,
        mean=total.sum() / count.sum() if count.any() else None,
        invalid_share=1 - count.sum() / (lines * samples * bands),
    )


def _describe_boards(
    path: Path, manifest: Manifest, is_prepared: bool, spectra: dict[str, tuple[float, ...]]
) -> DatasetDescription:
    pixels = {b.id: class_pixels(b, manifest) for b in manifest.boards if b.class_pixels}
    return DatasetDescription(
        kind="store" if is_prepared else "dataset",
        path=str(path),
        fingerprint=manifest.fingerprint if is_prepared else None,
        simulated=manifest.simulated,
        frame=manifest.preparation.frame,
        modalities={
            name: ModalityDescription(
                channels=kept.channels,
                wavelengths=kept.bands.wavelengths,
                dtype=kept.dtype,
                scale=kept.scale if is_prepared else None,
            )
            for name, kept in manifest.preparation.modalities.items()
        },
        label_sets=manifest.label_sets,
        splits=manifest.split_sets,
        classes=_describe_classes(manifest, pixels, spectra),
        boards={
            board.id: BoardDescription(
                group=board.group,
                shapes=board.shapes,
                class_pixels=dict(zip(manifest.classes, pixels[board.id].tolist(), strict=True))
                if board.id in pixels
                else None,
                aligned=board.aligned if is_prepared else None,
                scores={name: placement.score for name, placement in board.placements.items()},
            )
            for board in manifest.boards
        },
        warnings=tuple(absent_classes(manifest)),
        scene=scene_pixels(manifest),
    )


def _describe_classes(
    manifest: Manifest, pixels: dict[str, np.ndarray], spectra: dict[str, tuple[float, ...]]
) -> dict[str, ClassDescription]:
    totals = sum(pixels.values(), np.zeros(len(manifest.classes), int))
    parts = {"all": tuple(pixels), **next(iter(manifest.split_sets.values()))}
    return {
        name: ClassDescription(
            pixels=totals[index],
            share=totals[index] / max(1, totals.sum()),
            share_of_components=totals[index] / max(1, totals[1:].sum()) if index else None,
            boards={part: sum(pixels[b][index] > 0 for b in ids) for part, ids in parts.items()},
            mean_spectrum=spectra.get(name),
        )
        for index, name in enumerate(manifest.classes)
    }


def _plot_classes(
    source: Store | Plan, manifest: Manifest, plot: Path
) -> dict[str, tuple[float, ...]]:
    treatments = manifest.preparation.modalities
    name = max(treatments, key=lambda n: (treatments[n].channels, n == manifest.preparation.frame))
    if manifest.has_boxes or not any(board.class_pixels for board in manifest.boards):
        raise FusionError("There are no masks, so there are no classes' spectra to plot.")

    boards = _stored(source, name) if isinstance(source, Store) else _unprepared(source, name)
    means = mean_spectra(boards, len(manifest.classes))
    spectra = {
        label: tuple(mean.tolist())
        for label, mean in zip(manifest.classes, means, strict=True)
        if np.isfinite(mean).all()
    }
    title = f"Mean of each class in {name}" + " (simulated)" * manifest.simulated
    plot_spectra(plot, spectra, treatments[name].bands.wavelengths, title)
    return spectra


def _stored(store: Store, name: str) -> Iterator[tuple[Scene, np.ndarray]]:
    for board in store.manifest.boards:
        if board.class_pixels and (board.aligned or name in store.label_grids()):
            yield store.scene(board.id, [name], name), store.labels(board.id, grid=name)


def _unprepared(plan: Plan, name: str) -> Iterator[tuple[Scene, np.ndarray]]:
    label_set, grids = next(iter(plan.dataset.label_sets.items()))
    grid, treatment = name if name in grids else grids[0], plan.treatments[name]
    moving = {name, grid} - {plan.dataset.frame}
    if grid != name and not all(plan.treatments[other].registered for other in moving):
        raise FusionError(
            f"The labels are drawn on {grid}, which is not yet aligned with {name}. "
            "Run `fusion prepare`, and inspect the store."
        )
    for found in (found for found in plan.boards if found.labels):
        layer = Layer(plan.raster(found, name), treatment)
        labels = read_labels(found.board.labels[label_set, grid], plan.dataset.coding)
        resize = Transform.of(edge_to_edge(labels.shape, layer.shape))
        labels = warp_labels(labels, resize, layer.shape, UNLABELLED)
        yield FileScene(layer.shape, {name: 1 / treatment.divisor}, {}, {name: layer}), labels
