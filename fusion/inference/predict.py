"""`fusion predict`: boards' files in, a folder of results out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fusion.inference.batches import find_boards
from fusion.inference.board import Board, check_names
from fusion.inference.predictor import Predictor, load
from fusion.io.console import note, progress
from fusion.io.formats import files_of
from fusion.io.locations import reading_errors, stamp_of
from fusion.io.outputs import claimed, taken, write_text
from fusion.io.parallel import one_ahead
from fusion.runs.record import Run
from fusion.store.building.journal import digest
from fusion.tasks.result import write_table
from registry import FusionError

RECEIPT = "prediction.json"
SUMMARY = "summary.csv"


class Receipt(BaseModel):
    """The content of prediction.json: what a board's result was made from, and what it says."""

    format_version: int = 1
    key: str
    """Changes with the run, the options and the files."""
    run: str
    classes: tuple[str, ...]
    inputs: dict[str, str]
    homographies: dict[str, list[list[float]]]
    files: list[str]
    summary: list[dict[str, Any]]


class Predictions(BaseModel):
    """By board: what was found, or why it failed."""

    out: Path
    boards: dict[str, Receipt] = {}
    failed: dict[str, str] = {}


def predict(
    run: str | Path | Run | Predictor,
    inputs: Mapping[str, str | Path],
    out: str | Path,
    *,
    plugins: Sequence[str | Path] = (),
    accelerator: str = "auto",
    overwrite: bool = False,
    **options: Any,
) -> Predictions:
    """Predict one board into `out`, or the boards of folders or globs into a subfolder each.

    Among many boards, one that fails is listed in `failed` and the rest finish. Repeating the call
    does only the boards that are not done. A loaded `Predictor` brings its own options.
    """
    if not isinstance(run, Predictor):
        run = load(run, plugins=plugins, accelerator=accelerator, **options)
    elif options:
        raise FusionError(f"Give {', '.join(options)} to fusion.load, which made this predictor.")
    check_names(list(inputs), run.record)
    batch = find_boards(inputs, run.record.preparation)
    done = Predictions(out=Path(out))
    jobs = [
        _Job(run, name, files, done.out if batch.is_single else done.out / name, overwrite)
        for name, files in batch.boards.items()
    ]

    with claimed(done.out), progress() as bar:
        if not overwrite:
            _check_free(run, done.out, batch.is_single)
        # The next board is decoded and aligned while this one is in the network.
        openings = zip(jobs, one_ahead(_Job.open, jobs), strict=True)
        for job, opening in bar.track(openings, len(jobs), description="Predicting"):
            try:
                job.require(list(inputs))
                done.boards[job.name] = job.finish(opening.result())
            except FusionError as error:
                if batch.is_single:
                    raise
                done.failed[job.name] = str(error)
                note(f"{job.name} failed: {error}")
        _write_summary(done, run.record.identity, batch.is_single)
    return done


@dataclass(frozen=True)
class _Job:
    predictor: Predictor
    name: str
    inputs: dict[str, Path]
    folder: Path
    overwrite: bool

    def require(self, keys: list[str]) -> None:
        if missing := [key for key in keys if key not in self.inputs]:
            raise FusionError(f"No {missing[0]} file goes with {next(iter(self.inputs.values()))}.")

    def open(self) -> Board | Receipt:
        """The board, or its receipt if this very result is there already."""
        if not self.overwrite:
            earlier = self.predictor.result_type.found_in(self.folder)
            receipt = _receipt_in(self.folder)
            if receipt and receipt.key == self._key():
                if all((self.folder / name).exists() for name in receipt.files):
                    return receipt
            else:
                earlier += self.folder.glob(RECEIPT)
            if earlier:
                raise taken(earlier[0])
        return self.predictor.open(self.inputs)

    def finish(self, board: Board | Receipt) -> Receipt:
        if isinstance(board, Receipt):
            return board
        result = self.predictor.answer(board)
        result.save(self.folder, self.overwrite)
        receipt = Receipt(
            key=self._key(),
            run=self.predictor.record.identity,
            classes=self.predictor.classes,
            inputs={key: str(path) for key, path in self.inputs.items()},
            homographies={
                name: one.homography.tolist() for name, one in board.scene.transforms.items()
            },
            files=[path.name for path in result.found_in(self.folder)],
            summary=[dict(row) for row in result.summary()],
        )
        write_text(self.folder / RECEIPT, receipt.model_dump_json(indent=1))
        return receipt

    def _key(self) -> str:
        stamps = {
            key: [
                stamp_of(file)
                for file in (
                    (path,) if path.suffix.lower() in (".json", ".txt") else files_of(path)
                )
            ]
            for key, path in sorted(self.inputs.items())
        }
        predictor = self.predictor
        if listed := predictor.options.expected:
            with reading_errors(Path(listed)):
                stamps["expected parts"] = [stamp_of(Path(listed))]
        return digest(predictor.record, predictor.runtime, asdict(predictor.options), stamps)


def _check_free(predictor: Predictor, out: Path, is_single: bool) -> None:
    """The summary is rewritten, so it must be one that an earlier call of this kind wrote."""
    earlier = predictor.result_type.found_in(out)
    is_ours = any(out.glob(RECEIPT if is_single else f"*/{RECEIPT}"))
    if (out / SUMMARY).exists() and not is_ours:
        raise taken(out / SUMMARY)
    if earlier and not is_single:
        raise taken(earlier[0])


def _receipt_in(folder: Path) -> Receipt | None:
    try:
        return Receipt.model_validate_json((folder / RECEIPT).read_bytes())
    except (OSError, ValueError):
        return None


def _write_summary(done: Predictions, run: str, is_single: bool) -> None:
    """Boards that an earlier call of the same run put into the folder stay listed."""
    receipts = dict(done.boards)
    for path in [] if is_single else sorted(done.out.glob(f"*/{RECEIPT}")):
        name = path.parent.name
        earlier = None if name in receipts or name in done.failed else _receipt_in(path.parent)
        if earlier and earlier.run == run:
            receipts[name] = earlier
    rows = [{"board": name, **row} for name, own in receipts.items() for row in own.summary]
    if rows:
        write_table(done.out / SUMMARY, list(rows[0]), (row.values() for row in rows))
