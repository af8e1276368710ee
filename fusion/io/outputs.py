"""Results appear whole or not at all, replace only our own files, and have one writer at a time."""

import json
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import xxhash
from filelock import FileLock, Timeout

from fusion.io.console import note
from registry import FusionError

LEDGER = ".written"
REPLACED = "replaced"
_STAGING = ".fusion-partial-"

warnings.filterwarnings("ignore", "flock not supported")


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """Give a temporary name with the same suffix, which becomes `path` if the block succeeds.

    Args:
        path: The file to make or replace.
        durable: Put it on the disk first, so that a power cut cannot leave it hollow.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.partial-{os.getpid()}{path.suffix}")
    try:
        yield partial
        if durable:
            force_to_disk(partial)
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def force_to_disk(path: Path) -> None:
    """Wait until the file at `path` would survive a power cut."""
    with path.open("r+b") as file:
        os.fsync(file)


def write_text(path: Path, text: str, durable: bool = False) -> None:
    """Write `text` as UTF-8, through `atomic`."""
    with atomic(path, durable) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    """Write `value` as indented JSON, through `atomic`."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


class OutputFolder:
    """A folder that we share with the user, where we delete or replace only what we wrote.

    The hidden file `.written` has a line for each such file: a JSON list of its name and checksum.
    A line is added before its file appears, so a stop at any moment leaves no file unaccounted for.

    Args:
        path: The folder, which need not exist yet.
        overwrite: Move a user's file that is in the way to `replaced/`, instead of refusing.
    """

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        require_folder(path)
        self.path = path
        self.overwrite = overwrite

    @property
    def has_ledger(self) -> bool:
        """False for a new folder, and for one that an older release wrote."""
        return (self.path / LEDGER).exists()

    def written(self, *patterns: str) -> list[Path]:
        """Our files that match any of the patterns, such as `tables/*`, and are as we left them."""
        ledger = self._ledger()
        names = _matching(ledger, patterns)
        return [self.path / name for name in names if _checksum(self.path / name) in ledger[name]]

    def awaits(self, name: str) -> bool:
        """Whether we were about to put the file `name` in place, and it is not there."""
        return name in self._ledger() and not (self.path / name).exists()

    def check(self, *patterns: str) -> None:
        """Refuse, before long work, a file of ours that matches and that the user has changed."""
        self._refuse(self._foreign(_matching(self._ledger(), patterns)))

    def make_way(self, names: Iterable[str]) -> None:
        """Refuse the user's files of these names or, with `overwrite`, set them aside."""
        foreign = self._foreign(names)
        self._refuse(foreign)
        for name in foreign:
            self._set_aside(name)

    def remove(self, *patterns: str) -> None:
        """Delete what `written` lists. Files that the user has added or changed stay."""
        for path in self.written(*patterns):
            path.unlink()

    @contextmanager
    def adding(self, name: str) -> Iterator[Path]:
        """Give a temporary path, which becomes the file `name`. Threads may add side by side."""
        with atomic(self.path / name) as partial:
            yield partial
            self._announce({name: partial})

    @contextmanager
    def replacing(self, *patterns: str, last: str = "") -> Iterator[Path]:
        """Give a temporary folder, whose files take the place of `written(*patterns)` together.

        The file named `last` is the first to go and the last to come, so it vouches for the rest.
        """
        with self._staging() as staged:
            yield staged
            paths = (path for path in sorted(staged.rglob("*")) if path.is_file())
            files = {path.relative_to(staged).as_posix(): path for path in paths}
            earlier = self.written(*patterns)
            entries = self._announce(files)
            for path in sorted(earlier, key=lambda path: path != self.path / last):
                path.unlink()
            for name in sorted(files, key=lambda name: name == last):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                files[name].replace(self.path / name)

        kept = {name: sums for name, sums in self._ledger().items() if (self.path / name).exists()}
        write_text(self.path / LEDGER, _lines(kept | entries))

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        for abandoned in self.path.glob(f"{_STAGING}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        try:
            with TemporaryDirectory(prefix=_STAGING, dir=self.path) as name:
                yield Path(name)
        finally:
            if is_new and not any(self.path.iterdir()):
                self.path.rmdir()

    def _announce(self, files: dict[str, Path]) -> dict[str, set[str]]:
        entries = {name: {_checksum(path)} for name, path in files.items()}
        self.make_way(name for name in files if _checksum(self.path / name) not in entries[name])
        with (self.path / LEDGER).open("a", encoding="utf-8") as ledger:
            ledger.write("\n" + _lines(entries))  # A stop may have cut the last line short.
        return entries

    def _refuse(self, foreign: list[str]) -> None:
        if foreign and not self.overwrite:
            raise FusionError(
                f"{self.path / foreign[0]} is in the way, and is not as this program wrote it. "
                "Move or rename it, or choose another --out."
            )

    def _foreign(self, names: Iterable[str]) -> list[str]:
        present = [name for name in names if (self.path / name).exists()]
        ledger = self._ledger() if present else {}
        return [name for name in present if _checksum(self.path / name) not in ledger.get(name, ())]

    def _set_aside(self, name: str) -> None:
        places = (self.path / REPLACED / str(number) / name for number in count(1))
        place = next(place for place in places if not place.exists())
        place.parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).rename(place)
        note(f"{self.path / name} may be yours, so it is kept as {place}.")

    def _ledger(self) -> dict[str, set[str]]:
        entries: dict[str, set[str]] = {}
        for line in (self.path / LEDGER).read_bytes().splitlines() if self.has_ledger else ():
            with suppress(ValueError, TypeError):
                name, checksum = json.loads(line)
                if not Path(name).anchor and ".." not in Path(name).parts:
                    entries.setdefault(name, set()).add(checksum)
        return entries


def _matching(names: Iterable[str], patterns: tuple[str, ...]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _lines(entries: dict[str, set[str]]) -> str:
    pairs = sorted((name, checksum) for name, sums in entries.items() for checksum in sums)
    return "".join(json.dumps(pair) + "\n" for pair in pairs)


def _checksum(path: Path) -> str:
    """Empty for what is not a file."""
    if not path.is_file():
        return ""
    checksum = xxhash.xxh3_64()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()


def require_folder(folder: Path) -> None:
    """Refuse an output folder's name that a file has."""
    if folder.exists() and not folder.is_dir():
        raise FusionError(f"{folder} is a file. Give --out a folder.")


def require_free(folder: Path, names: Iterable[str]) -> None:
    """Refuse an output folder that already holds any of `names`."""
    require_folder(folder)
    for name in names:
        if (folder / name).exists():
            raise taken(folder / name)


def taken(path: Path) -> FusionError:
    """The error for an earlier result at `path`."""
    return FusionError(f"{path} holds another result. Choose another --out, or add --overwrite.")


@contextmanager
def claimed(output: Path) -> Iterator[None]:
    """Hold the file or folder `output` against other commands. The hold ends with the process.

    Where the file system has no flock, as Lustre may not, the lock file itself is the hold.
    """
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    path = output.with_name(f".{output.name}.lock")
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FusionError(
            f"Another command is writing to {output}. Wait for it, or choose another --out. "
            f"If none is running on any machine, delete {path}."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # On Windows, the release deletes it.
            path.unlink()
        lock.release()
