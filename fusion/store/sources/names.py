"""Tell which sample, and which part of a split, a name in a user's file stands for."""

import re
from collections.abc import Iterable, Iterator, Mapping
from unicodedata import normalize

from fusion.store.sources.grouping import uncopied

POOL = "trainval"
"""Training and validation samples together."""

_PART_WORDS = {
    POOL: "train(ing)?(and)?val(id|idation)?",
    "train": "train(ing)?|trn",
    "val": "val(id|idation|idate)?|dev|eval(uation)?",
    "test": "test(ing)?(dev)?|holdout|heldout",
}
_ONLY_LAST = ("dev", "eval", "evaluation")
"""As in `eval_boards`, which are a kind of board."""
_FILLERS = "(sets?|data|lists?|ids?|files?|images?|imgs?|splits?|names?|samples?)*"
_PARTS = {part: re.compile(f"{_FILLERS}({word}){_FILLERS}") for part, word in _PART_WORDS.items()}


def words_of(name: str) -> list[str]:
    """The lower-case words of a `name` such as `JPEGImages` or `train_2017`."""
    return [word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def part_only(name: str) -> str | None:
    """The part that a `name` such as `Validation set` or `train_list` stands for as a whole."""
    text = "".join(words_of(name))
    return next((part for part, pattern in _PARTS.items() if pattern.fullmatch(text)), None)


def part_named(*names: str) -> str | None:
    """The part that the first telling one of `names` stands for, as in `instances_val2017`."""
    for name in names:
        words = words_of(name)
        words = [word for word in words[:-1] if word not in _ONLY_LAST] + words[-1:]
        parts = [part for word in (name, *words) if (part := part_only(word))]
        if parts:
            return POOL if parts[-2:] == ["train", "val"] or POOL in parts else parts[-1]
    return None


class Names:
    """Finds samples by id, by file name with any suffix, or by a path from another machine.

    Args:
        files: The paths of each sample's files, by id.
    """

    def __init__(self, files: Mapping[str, Iterable[object]]) -> None:
        self._ids = set(files)
        self._by_ending: dict[tuple[str, ...], set[str]] = {}
        for sample, paths in files.items():
            for path in (sample, *map(str, paths)):
                for ending in _endings(path):
                    self._by_ending.setdefault(ending, set()).add(sample)

    def find(self, written: str) -> str | None:
        """The one sample that `written` names, or None."""
        if written in self._ids:
            return written
        stem = written.rpartition(".")[0]
        for spelling in (written, uncopied(stem), _without_upload_id(written)):
            for ending in _endings(spelling):
                if samples := self._by_ending.get(ending):
                    return next(iter(samples)) if len(samples) == 1 else None
        return None


def _endings(path: str) -> Iterator[tuple[str, ...]]:
    """The longest first. Spreadsheets drop the zeros in front of a number."""
    *folders, name = re.split(r"[/\\]", normalize("NFC", path).casefold())
    stem = re.sub(r"\.[a-z]\w{1,4}$", "", name)
    spellings = dict.fromkeys([name, stem, stem.lstrip("0") if stem.isdecimal() else stem])
    for start in range(max(len(folders) - 3, 0), len(folders) + 1):
        yield from ((*folders[start:], spelling) for spelling in spellings)


def _without_upload_id(path: str) -> str:
    """Label Studio puts eight digits in front of each picture's name."""
    return re.sub(r"(^|[/\\])[0-9a-f]{8}-", r"\1", path)
