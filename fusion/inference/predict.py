"""`fusion predict`: samples' files in, a folder of results out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fusion.inference.batches import Given, find_samples
from fusion.inference.predictor import Predictor, load
from fusion.inference.sample import Sample, check_names
from fusion.io.console import note, progress
from fusion.io.formats import added_readers, files_of
from fusion.io.locations import reading_errors, stamp_of
from fusion.io.outputs import OutputFolder, claimed, taken
from fusion.io.parallel import one_ahead
from fusion.io.references import reference_files
from fusion.runs.record import Run
from fusion.store.building.journal import digest
from fusion.tasks.result import write_table
from registry import FusionError, load_plugin

RECEIPT = "prediction.json"
SUMMARY = "summary.csv"
UNFINISHED = ".unfinished"
"""Lies in the output folder while many samples are being replaced."""


class Receipt(BaseModel):
    """The content of prediction.json: what a sample's result was made from, and what it says."""

    format_version: int = 1
    key: str
    """Changes with the run, the options and the files."""
    run: str
    classes: tuple[str, ...]
    inputs: dict[str, str | list[str]]
    homographies: dict[str, list[list[float]]]
    files: list[str]
    summary: list[dict[str, Any]]


class Predictions(BaseModel):
    """By sample: what was found, in `boards`, or why it `failed`."""

    out: Path
    boards: dict[str, Receipt] = {}
    failed: dict[str, str] = {}


def predict(
    run: str | Path | Run | Predictor,
    inputs: Mapping[str, Given],
    out: str | Path,
    *,
    plugins: Sequence[str | Path] = (),
    accelerator: str = "auto",
    overwrite: bool = False,
    **options: Any,
) -> Predictions:
    """Predict one sample into a folder, or the samples of folders or globs into a subfolder each.

    Among many samples, one that fails is listed in `failed` and the rest finish. Repeating the
    call, after a stop at any moment, does only the samples that are not done.

    Args:
        run: A run, an .onnx export, or a loaded `Predictor`, which brings its own options.
        inputs: A file, folder or glob by name, or a list for a modality of several files.
        out: The folder for the results.
        plugins: Python files of plug-ins, such as the run's encoder or a reader.
        accelerator: `auto`, `cpu` or `cuda`.
        overwrite: Redo the results that are in `out` already.
        **options: As `fusion.load` takes them.
    """
    if accelerator != "auto":
        options["accelerator"] = accelerator
    if not isinstance(run, Predictor):
        run = load(run, plugins=plugins, **options)
    elif options:
        raise FusionError(f"Give {', '.join(options)} to fusion.load, which made this predictor.")
    load_plugin(*plugins)
    check_names(list(inputs), run.record)
    batch = find_samples(inputs, run.record.preparation)
    done = Predictions(out=Path(out))

    with claimed(done.out), progress() as bar:
        outputs = OutputFolder(done.out, overwrite)
        if not overwrite:
            _check_free(run, outputs, batch.is_single)
        call = _Call(run, overwrite, redoes=overwrite and not (done.out / UNFINISHED).exists())
        if overwrite and not batch.is_single and done.out.exists():
            (done.out / UNFINISHED).touch()

        jobs = [
            _Job(call, name, files, done.out if batch.is_single else done.out / name)
            for name, files in batch.samples.items()
        ]
        # The next sample is decoded and aligned while this one is in the network.
        openings = zip(jobs, one_ahead(_Job.open, jobs), strict=True)
        for job, opening in bar.track(openings, len(jobs), description="Predicting"):
            try:
                done.boards[job.name] = job.finish(opening.result())
            except FusionError as error:
                if batch.is_single:
                    raise
                done.failed[job.name] = str(error)
                note(f"{job.name} failed: {error}")
        _write_summary(done, outputs, run.record.identity, batch.is_single)
        (done.out / UNFINISHED).unlink(missing_ok=True)
    return done


@dataclass(frozen=True)
class _Call:
    """What all of one call's samples share."""

    predictor: Predictor
    overwrite: bool
    redoes: bool
    """Whether even the same result is made again."""

    @cached_property
    def key(self) -> str:
        predictor, stamps = self.predictor, [plugin.fingerprint for plugin in added_readers()]
        if listed := predictor.options.expected:
            with reading_errors(Path(listed)):
                stamps.append(stamp_of(Path(listed)))
        return digest(predictor.record, predictor.engine.runtime, asdict(predictor.options), stamps)


@dataclass(frozen=True)
class _Job:
    call: _Call
    name: str
    files: dict[str, list[Path | None]]
    folder: Path

    @cached_property
    def inputs(self) -> dict[str, list[Path]]:
        found = {key: [path for path in paths if path] for key, paths in self.files.items()}
        for key, paths in self.files.items():
            if None in paths:
                partner = next(path for own in found.values() for path in own)
                raise FusionError(f"No {key} file goes with {partner}.")
        return found

    @cached_property
    def key(self) -> str:
        modalities = self.call.predictor.record.preparation.modalities
        files = []
        for key, paths in sorted(self.inputs.items()):
            for path in paths:
                is_text = path.suffix.lower() in (".json", ".txt")
                beside: tuple = ()
                if key in modalities:
                    beside = reference_files(path, modalities[key].reading, has_shared=True)
                for one in filter(None, (path, *beside)):
                    with reading_errors(one):
                        files += [key, *map(stamp_of, (one,) if is_text else files_of(one))]
        return digest(self.call.key, files)

    def open(self) -> Sample | Receipt:
        """The sample, or its receipt if this very result is there already."""
        key, receipt = self.key, _receipt_in(self.folder)
        if receipt and receipt.key == key:
            is_whole = all((self.folder / name).exists() for name in receipt.files)
            if is_whole and not self.call.redoes:
                return receipt
        elif not self.call.overwrite and self.folder.exists():
            earlier = self.call.predictor.result_type.found_in(self.folder)
            earlier += self.folder.glob(RECEIPT)
            if earlier and not OutputFolder(self.folder).awaits(RECEIPT):
                raise taken(earlier[0])
        inputs = {key: paths if paths[1:] else paths[0] for key, paths in self.inputs.items()}
        return self.call.predictor.open(inputs)

    def finish(self, sample: Sample | Receipt) -> Receipt:
        if isinstance(sample, Receipt):
            return sample
        predictor = self.call.predictor
        result = predictor.answer(sample)
        outputs = OutputFolder(self.folder, self.call.overwrite)
        with outputs.replacing(*result.files, RECEIPT, last=RECEIPT) as staged:
            result.write(staged)
            receipt = Receipt(
                key=self.key,
                run=predictor.record.identity,
                classes=predictor.classes,
                inputs={
                    key: [*map(str, paths)] if paths[1:] else str(paths[0])
                    for key, paths in self.inputs.items()
                },
                homographies={
                    name: one.homography.tolist() for name, one in sample.scene.transforms.items()
                },
                files=sorted(path.name for path in staged.iterdir()),
                summary=[dict(row) for row in result.summary()],
            )
            try:
                (staged / RECEIPT).write_bytes(receipt.model_dump_json(indent=1).encode())
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(self.folder / RECEIPT)) from error
        return receipt


def _check_free(predictor: Predictor, outputs: OutputFolder, is_single: bool) -> None:
    """The summary is rewritten, so it must be one that an earlier call of this kind wrote."""
    out = outputs.path
    is_ours = any(out.glob(RECEIPT if is_single else f"*/{RECEIPT}"))
    if (out / SUMMARY).exists() and not is_ours and not outputs.awaits(RECEIPT):
        raise taken(out / SUMMARY)
    if not is_single and (earlier := predictor.result_type.found_in(out)):
        raise taken(earlier[0])
    outputs.make_way([SUMMARY])


def _receipt_in(folder: Path) -> Receipt | None:
    try:
        return Receipt.model_validate_json((folder / RECEIPT).read_bytes())
    except (OSError, ValueError):
        return None


def _write_summary(done: Predictions, outputs: OutputFolder, run: str, is_single: bool) -> None:
    """Samples that an earlier call of the same run put into the folder stay listed."""
    receipts = dict(done.boards)
    for path in [] if is_single else sorted(done.out.glob(f"*/{RECEIPT}")):
        name = path.parent.name
        earlier = None if name in receipts or name in done.failed else _receipt_in(path.parent)
        if earlier and earlier.run == run:
            receipts[name] = earlier
    rows = [{"board": name, **row} for name, own in receipts.items() for row in own.summary]
    if rows:
        with outputs.adding(SUMMARY) as partial:
            write_table(partial, list(rows[0]), (row.values() for row in rows))
