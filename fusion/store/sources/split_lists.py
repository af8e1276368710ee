"""A dataset's own split, from the lists or the table that lie beside its pictures."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

from fusion.io.console import note
from fusion.io.documents import read_yaml
from fusion.io.locations import Location, is_hidden
from fusion.io.spreadsheets import read_rows
from fusion.store.dataset import Split, some
from fusion.store.sources.names import POOL, Names, part_named, part_only, words_of
from registry import FusionError

LISTS = (".txt", ".lst", ".list", ".csv", ".tsv")
_DOCUMENTS = (".json", ".yaml", ".yml")
_LIST_FOLDER = re.compile(r"(image[-_ ]?)?sets|((image|data)[-_ ]?)?(split|list)s?", re.IGNORECASE)
_NO_SPLIT = re.compile(
    r"all|default|full|readme|classes|labels|.*(result|score|predict|metric|_log).*", re.IGNORECASE
)
_HEADING = re.compile(
    r"([-_ ]?(id|name|file|image|img|path|sample|board|rgb|photo|scene)s?)+", re.IGNORECASE
)
_WAY_OUT = "Correct or remove it, or give `splits` in a dataset.yaml."

Entry = tuple[str, list[str]]
"""A part, and the cells of a line that may name a sample."""


def stated_split(
    folders: Iterable[Path], make_names: Callable[[], Names], ids: Sequence[str], kind: str = "Main"
) -> Split | None:
    """The split that files in `folders` state, or None. One that is not understood is an error.

    Args:
        folders: Where lists may lie, themselves or in a folder such as `splits` or `ImageSets`.
        make_names: Gives all the samples that a list may name. It is called only if needed.
        ids: The labelled samples. Those in no list are left out, if there is one for training.
        kind: The folder to prefer under VOC's `ImageSets`.
    """
    names = cache(make_names)
    files = {
        file: file.parent != folder
        for folder in sorted(set(folders))
        for file in _files_in(folder, kind)
        if not names().find(file.stem)
    }
    # Beside train.txt, a VOC devkit has cat_train.txt for each class.
    plain = {part_only(file.stem) for file in files} - {None}
    files = {
        file: is_among_lists
        for file, is_among_lists in files.items()
        if part_only(file.stem) or _is_table(file) or part_named(file.stem) not in plain
    }

    places: dict[str, dict[str, Path]] = {}
    strays: dict[Path, list[str]] = {}
    unnamed = []
    for file, is_among_lists in files.items():
        is_plain = part_only(file.stem) or _is_table(file)
        must_state = is_plain or (is_among_lists and part_named(file.stem))
        entries = []
        with nullcontext() if must_state else suppress(FusionError):
            entries = list(_entries(file))
        found = [(part, _sample_in(cells, names()), cells) for part, cells in entries]
        matched = [(part, sample) for part, sample, _ in found if sample]
        if entries and not matched and must_state:
            raise FusionError(f"{file} looks like a split, but names no sample. {_WAY_OUT}")
        for part, sample in matched:
            places.setdefault(part, {})[sample] = file
        unnamed += [file] * any(not part for part, _ in matched)
        lost = [cells[0] for part, sample, cells in found if part and not sample]
        lost = [name for name in lost if not _HEADING.fullmatch(name)]
        strays |= {file: lost} if matched and lost else {}
    return _split(places, strays, unnamed, ids) if places else None


def listed_in(file: Location, names: Names) -> list[str]:
    """The samples that a list `file` names. Other names are kept, except in a header."""
    found = [(_sample_in(cells, names), cells[0]) for cells in _lines(file)]
    return [sample or cell for sample, cell in found if sample or not _HEADING.fullmatch(cell)]


def _split(
    places: dict[str, dict[str, Path]],
    strays: dict[Path, list[str]],
    unnamed: list[Path],
    ids: Sequence[str],
) -> Split:
    others = places.pop("", {})
    pool = places.pop(POOL, {})
    if places.get("val", {}).keys() == places.get("test", {}).keys():
        places.pop("val", None)
    if pool:
        rest = {one: file for one, file in pool.items() if one not in places.get("val", ())}
        places["train"] = rest | places.get("train", {})

    first: dict[str, Path] = {}
    for members in places.values():
        for sample in members.keys() & first.keys():
            raise FusionError(
                f"{first[sample]} and {members[sample]} put {sample} in two parts of the split. "
                "Keep it in one, or give `splits` in a dataset.yaml."
            )
        first |= members
    unlisted = [sample for sample in ids if sample not in first]
    if unnamed and any(sample in others for sample in unlisted):
        raise FusionError(
            f"{unnamed[0]} lists samples, but does not say whether they are for train, val or "
            "test. Name it so, or give `splits` in a dataset.yaml."
        )
    for file, lost in strays.items():
        if unlisted:
            raise FusionError(
                f"{file} names {some(lost)}, which is no sample, while {some(unlisted)} is in no "
                f"list. {_WAY_OUT}"
            )
        note(f"{file} names {some(lost)}, which is not among the labelled samples.")

    note(f"The split is that of {some(sorted(set(first.values())), 3)}.")
    if unlisted and "train" in places:
        note(f"In no list, so in no part of the split: {some(unlisted)}.")
    split = {part: tuple(s for s in ids if s in members) for part, members in places.items()}
    return {"train": tuple(unlisted)} | split


def _files_in(folder: Path, kind: str) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if _may_state(entry) and (part_named(entry.stem) or _is_table(entry)):
            yield entry
        elif _LIST_FOLDER.fullmatch(entry.name) and entry.is_dir():
            voc = [entry / name for name in (kind, "Main", "Segmentation")]
            inner = next((one for one in voc if any(one.glob("*.txt"))), None)
            files = inner.iterdir() if inner else [*entry.glob("*"), *entry.glob("*/*")]
            yield from filter(_may_state, sorted(files))


def _is_table(file: Path) -> bool:
    return bool({"split", "splits"} & {*words_of(file.stem)}) and not part_only(file.stem)


def _may_state(file: Path) -> bool:
    suffix = file.suffix.lower()
    is_readable = suffix in LISTS or (suffix in _DOCUMENTS and _is_table(file))
    return is_readable and not is_hidden(file.name) and not _NO_SPLIT.fullmatch(file.stem)


def _entries(file: Path) -> Iterator[Entry]:
    if file.suffix.lower() in _DOCUMENTS:
        document = read_yaml(file, as_typed=True)
        is_description = {"modalities", "names", "pcb_vision", "annotations"} & document.keys()
        for key, value in () if is_description else document.items():
            if isinstance(value, list):
                yield from ((part_named(key) or "", [str(one)]) for one in value)
            else:
                yield part_only(str(value)) or "", [key]
        return
    for cells in _lines(file):
        in_row = (part_only(cell) for cell in cells if not re.search(r"\d", cell))
        own = next(filter(None, in_row), None) if _is_table(file) else None
        yield own or part_named(file.stem) or "", cells


def _lines(file: Location) -> Iterator[list[str]]:
    for _, row in read_rows(file):
        if (cells := [cell for cell in row if cell]) and not cells[0].startswith("#"):
            yield cells


def _sample_in(cells: list[str], names: Names) -> str | None:
    """A line may go on with a flag, a class or a mask's path, and begin with a row's number."""
    texts = sorted(cells, key=lambda cell: len(cells) > 1 and cell.isdecimal())
    shorter = (part for text in texts for part in (text.rsplit(maxsplit=1)[0], *text.split()))
    return next(filter(None, map(names.find, (*texts, ",".join(cells), *shorter))), None)
